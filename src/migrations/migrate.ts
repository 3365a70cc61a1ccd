// Runs the steps. Each hash slot stores its own progress, and every write is guarded by that progress. So processes
// need no lock: they may do a page twice, but one that has fallen behind can write nothing.
import pMap from 'p-map';
import type { Logger } from '../config/options.js';
import type { Database, Guard } from '../redis/connection/database.js';
import { FORMAT } from '../redis/connection/format.js';
import { isPassing } from '../redis/connection/outage.js';
import { messageOf } from '../support/text.js';
import type { Slot, Step, Visit } from './step.js';
import { PARTITION_STEPS, REGISTRY_STEPS } from './steps.js';

/** Each visit may hold a piece of a subject's events in memory. */
const AT_ONCE = 10;
const DONE = 'done';

/** Another process has moved the slot's progress on. */
class OvertakenError extends Error {}

/** `<step> <cursor>` or `done`. It stays after the migration, to keep out a process that was frozen. */
class Progress {
  value: string | null = null;
  readonly #key: string;
  readonly #field = String(FORMAT);

  constructor(
    private readonly db: Database,
    private readonly keys: { base: string },
  ) {
    this.#key = `${keys.base}migration`;
  }

  read(): Promise<string | null> {
    return this.db.hget(this.#key, this.#field);
  }

  write: Slot<unknown>['write'] = async (commands, guards = []) => {
    const ownGuard: Guard = [this.#key, this.#field, this.value];
    const isWritten = await this.db.writeEvenIfFull(this.keys, commands, [ownGuard, ...guards]);
    if (!isWritten && (await this.read()) !== this.value) throw new OvertakenError();
    return isWritten;
  };

  async save(value: string): Promise<void> {
    await this.write([['HSET', this.#key, this.#field, value]]);
    this.value = value;
  }
}

async function visitOne(id: string, visit: Visit, step: string, log: Logger): Promise<void> {
  try {
    for (;;) if ((await visit(id)) !== false) return;
  } catch (error) {
    if (isPassing(error) || error instanceof OvertakenError) throw error;
    // The parser's own message would quote the content.
    const cause = error instanceof SyntaxError ? 'It is not valid JSON' : messageOf(error);
    log.error({ step, id, cause }, 'The upgrade leaves out a damaged record');
  }
}

async function migrateSlot<Keys extends { base: string }>(
  db: Database,
  keys: Keys,
  steps: Step<Keys>[],
  log: Logger,
): Promise<void> {
  for (;;) {
    // A new one each time, so that visits which are still under way keep their old guard.
    const progress = new Progress(db, keys);
    progress.value = await progress.read();
    if (progress.value === DONE) return;
    const [name, cursor = ''] = (progress.value ?? '').split(' ');
    const index = steps.findIndex((step) => step.name === name);
    const step = steps[index];
    try {
      if (step) {
        const each = (ids: string[], visit: Visit): Promise<unknown> =>
          pMap(ids, (id) => visitOne(id, visit, step.name, log), { concurrency: AT_ONCE });
        const run = step.run({ db, keys, cursor, write: progress.write, each });
        if (Symbol.asyncIterator in run) for await (const next of run) await progress.save(`${name} ${next}`);
        else await run;
      }
      await progress.save(steps[index + 1]?.name ?? DONE);
    } catch (error) {
      if (!(error instanceof OvertakenError)) throw error;
    }
  }
}

/** Brings the data into the present format, from wherever the last try stopped. */
export async function migrate(db: Database, log: Logger): Promise<void> {
  const meta = db.registry.meta();
  const [from, ...marksOfFormat1] = await db.use((redis) =>
    redis.hmget(meta, 'migratingFrom', 'upgradedAt', 'outcomesSince'),
  );
  if (!from) return;
  const beganInFormat1 = from === '1' || marksOfFormat1.some(Boolean);
  const isNeeded = ({ onlyAfterFormat1 }: Step<never>): boolean => beganInFormat1 || !onlyAfterFormat1;

  log.info({ from: Number(from), to: FORMAT }, 'Upgrading the data in Redis');
  await migrateSlot(db, db.registry, REGISTRY_STEPS.filter(isNeeded), log);
  // A failover must not keep the end of the migration and lose a partition's last writes.
  await db.replicas.confirmEverywhere(async () => {
    for (const keys of db.layout) await migrateSlot(db, keys, PARTITION_STEPS.filter(isNeeded), log);
  });
  await db.write(db.registry, [['HDEL', meta, 'migratingFrom']]);
  log.info({}, 'The upgrade of the data in Redis is complete');
}
