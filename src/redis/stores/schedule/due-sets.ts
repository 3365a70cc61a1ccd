import { TIMINGS } from '../../../scheduling/timings.js';
import type { Database } from '../../connection/database.js';
import type { Slot } from '../../connection/nodes.js';
import { Args, type Command } from '../../connection/scripts.js';

/** A sorted set whose members are due at their score. Its key is also the channel that tells of new due times. */
export interface DueSet {
  slot: Slot;
  key: string;
  /** The score is when a wait of this length began, so a change of the setting reaches all members. */
  afterMs?: number;
}

/** A member, the due time that it must still have, and its new one. Infinity removes it. */
export type Move = [member: string, from: number, to: number];

/** Tells workers of a due time that is too near for their next poll. */
export function signalCommands(db: Database, key: string, at: number): Command[] {
  return at - db.now() < TIMINGS.runner.signalWithinMs ? [['PUBLISH', key, at]] : [];
}

/** Makes a member due at a time. 0 is at once, and ahead of the others. */
export function dueCommands(db: Database, key: string, member: string, at: number): Command[] {
  return [['ZADD', key, at, member], ...signalCommands(db, key, at)];
}

export class DueSets {
  constructor(private readonly db: Database) {}

  /** Returns the function that stops listening. */
  onDue(key: string, listener: (at: number) => void): () => void {
    return this.db.signals.on(key, (message) => listener(Number(message) || 0));
  }

  /** Infinity if the set is empty, unless `seed` is given: that is then added, and is due. */
  async nextDue({ key, afterMs = 0 }: DueSet, seed?: string): Promise<number> {
    const [, score] = await this.db.use((redis) => redis.zrange(key, 0, '0', 'WITHSCORES'));
    if (score !== undefined) return score === 'inf' ? Infinity : Number(score) + afterMs;
    if (seed === undefined) return Infinity;
    // Removing comes first, which lets this run on a Redis that is full.
    await this.db.write(this.db.registry, [
      ['ZREM', key, ''],
      ['ZADD', key, 'NX', 0, seed],
    ]);
    return 0;
  }

  /** Leases due members until `until`. `index` is a sorted set that lists this one, under a name, by its earliest time. */
  async take(
    { slot, key, afterMs = 0 }: DueSet,
    limit: number,
    index: [key: string, name: string] | [] = [],
  ): Promise<{ taken: [member: string, dueAt: number][]; until: number; nextAt: number }> {
    const args = new Args(key, Math.round(afterMs), TIMINGS.runner.leaseMs, limit, ...index);
    const [taken, until, nextAt] = await this.db.script<[[string, number][], number, number | false]>(
      'take',
      slot,
      args,
    );
    return { taken, until, nextAt: nextAt === false ? Infinity : nextAt };
  }

  /** Resolves to whether each move was made. */
  move({ slot, key, afterMs = 0 }: DueSet, moves: Move[]): Promise<boolean[]> {
    const scoreOf = (at: number): number | '' => (at < Infinity ? Math.ceil(at) - Math.round(afterMs) : '');
    const args = new Args(key);
    for (const [member, from, to] of moves) args.add(member, scoreOf(from), scoreOf(to));
    return this.db.script('move', slot, args);
  }
}
