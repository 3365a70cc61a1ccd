// What a step of a migration is, and the ways in which steps walk through keys.
import type { Database, Guard } from '../redis/connection/database.js';
import type { PartitionKeys } from '../redis/connection/keys.js';
import type { Command } from '../redis/connection/scripts.js';
import { idInEntry } from '../redis/stores/indexes.js';
import { TASKLESS } from '../redis/stores/subjects/task-index.js';

/** A step's access to one hash slot: the registry, or a partition. */
export interface Slot<Keys> {
  db: Database;
  keys: Keys;
  /** What the step last yielded in this slot. Empty at its start. */
  cursor: string;
  /** Like `db.write`, but works on a full Redis. Ends the step if another process has got further. */
  write: (commands: Command[], guards?: Guard[]) => Promise<boolean>;
  /** Visits a few ids at a time. A visit that resolves to false is repeated. One that meets damage is logged and left. */
  each: (ids: string[], visit: Visit) => Promise<unknown>;
}

export type Visit = (id: string) => Promise<boolean | void>;

/** Several processes may run a step at once, and a kill repeats its last page. So it must be safe to repeat. */
export interface Step<Keys> {
  /** Stored as the progress, so it has no spaces and never changes after a release. */
  name: string;
  /** Skips the step unless the data began in format 1. Release 0.2 converted only part of that, and in the background. */
  onlyAfterFormat1?: boolean;
  /** A long step yields a cursor after each page. */
  run(slot: Slot<Keys>): AsyncIterable<string> | Promise<unknown>;
}

export type Partition = Slot<PartitionKeys>;

const PAGE = 200;

/** Makes a step that converts each subject of one kind. */
export function forEvery(
  kind: 'task' | 'taskless',
  convert: (slot: Partition, subject: string) => Promise<boolean | void>,
): Step<PartitionKeys>['run'] {
  return async function* (slot) {
    const index = slot.keys.index(kind === 'task' ? 'all' : TASKLESS);
    for (let last = slot.cursor; ;) {
      const from = last ? `(${last}` : '-';
      const entries = await slot.db.use((redis) => redis.zrangebylex(index, from, '+', 'LIMIT', 0, PAGE));
      if (entries.length === 0) return;
      await slot.each(entries.map(idInEntry), (subject) => convert(slot, subject));
      yield (last = entries.at(-1) as string);
    }
  };
}

/** Visits the members of a sorted set by rank, so the visits must leave that set as it is. */
export async function* walkSet(slot: Partition, set: string, visit: Visit): AsyncGenerator<string> {
  for (let rank = Number(slot.cursor); ;) {
    const members = await slot.db.use((redis) => redis.zrange(set, rank, String(rank + PAGE - 1)));
    if (members.length === 0) return;
    await slot.each(members, visit);
    yield String((rank += members.length));
  }
}

/** Visits the fields of a hash, some perhaps twice. It yields no cursor, since HSCAN's does not survive a restart of Redis. */
export async function walkHash(slot: Slot<unknown>, hash: string, visit: Visit): Promise<void> {
  for await (const fields of slot.db.scan('hscan', hash)) await slot.each(fields, visit);
}
