import type { Logger } from '../../config/options.js';
import { Clock } from './clock.js';
import { agreeOnFormat, type Connection } from './format.js';
import type { RegistryKeys } from './keys.js';
import { Args } from './scripts.js';

interface Scripted extends Connection {
  script<T>(name: 'pulse', keys: RegistryKeys, args: Args): Promise<T>;
}

/** Keeps the clock right, and notices when Redis is flushed or comes back empty. */
export class Pulse {
  readonly clock = new Clock();
  readonly lossListeners = new Set<(since: number) => void>();
  /** Names the data in Redis, and when it was last seen to be there. */
  epoch = { id: '', seenAt: 0 };
  readonly #db: Scripted;
  readonly #log: Logger;

  constructor(db: Scripted, log: Logger) {
    this.#db = db;
    this.#log = log;
  }

  read(): Promise<{ time: number; epoch: string | false }> {
    const db = this.#db;
    return this.clock.sync(async () => {
      const [time, epoch] = await db.script<[number, string | false]>('pulse', db.registry, new Args());
      return { time, epoch };
    });
  }

  async check(partitions: number): Promise<void> {
    const { time, epoch } = await this.read();
    const { id, seenAt } = this.epoch;
    this.epoch = { id: epoch || (await agreeOnFormat(this.#db, partitions)).epoch, seenAt: time };
    if (epoch === id) return;
    this.#log.error(
      {},
      "Redis has lost the inbox's data, agents and webhooks included. Restore it, or add them again",
    );
    for (const listener of this.lossListeners) listener(seenAt);
  }
}
