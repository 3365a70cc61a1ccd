import type { Database } from '../connection/database.js';
import { Documents } from './documents.js';

/** What calls have shown about an agent that its card does not say. All processes share it. */
export interface Habits {
  /** It answers a send only when the work is done. The refusal is forgotten at `until`, since the agent may have changed. */
  blocking?: { refusesReturnImmediately: boolean; until: number };
  /** How many tasks in a row have ended with no push to this address, and when a webhook is next worth a try. */
  unpushed?: { publicUrl: string; count: number; retryAt: number };
}

/** Habits by agent. */
export class HabitStore extends Documents<Habits> {
  constructor(db: Database) {
    super(db, db.registry.habits());
  }

  /** Changes one habit, unless `edit` gives back what it was given. Resolves to whether it did. */
  async change<Name extends keyof Habits>(
    agent: string,
    name: Name,
    edit: (current: Habits[Name]) => Habits[Name],
  ): Promise<boolean> {
    let hasChanged = false;
    await this.update(agent, (habits = {}) => {
      const next = edit(habits[name]);
      hasChanged = next !== habits[name];
      return hasChanged ? { next: { ...habits, [name]: next } } : undefined;
    });
    return hasChanged;
  }
}
