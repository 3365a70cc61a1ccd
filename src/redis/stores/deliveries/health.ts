import type { Breaker } from '../../../scheduling/breaker.js';
import type { Database } from '../../connection/database.js';
import { Documents } from '../documents.js';

/** How a subscriber's deliveries are going, as all its processes see it. */
export interface Health {
  /** Its last attempt failed. */
  failing: boolean;
  lastError?: { message: string; at: number; subject: string; seq?: number };
  /** Its endpoint's. Handlers have none. */
  breaker?: Breaker;
  /** When the last success before the breaker opened was. Events that first failed after it failed for the outage. */
  workedAt?: number;
}

export class HealthStore extends Documents<Health & { name: string }> {
  constructor(db: Database) {
    super(db, db.registry.health());
  }

  /** Drops the errors that a subject's events met, since they may quote its content. */
  async forget(subject: string): Promise<void> {
    for (const { name, lastError } of await this.all()) {
      if (lastError?.subject !== subject) continue;
      await this.update(name, (health) =>
        health?.lastError?.subject === subject ? { next: { ...health, lastError: undefined } } : undefined,
      );
    }
  }
}
