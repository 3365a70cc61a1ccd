import { addressOf, type AgentConfig, type OAuth2Config } from '../../config/agent.js';
import { Database } from '../connection/database.js';
import { Documents } from './documents.js';

export interface StoredAgent extends Omit<AgentConfig, 'headers' | 'oauth2'> {
  name: string;
  headers?: { names: string[]; encrypted: string };
  oauth2?: Omit<OAuth2Config, 'clientSecret'> & { encryptedSecret: string };
  createdAt: number;
  updatedAt: number;
}

const pushTermsOf = ({ updates, jwt }: StoredAgent): string => JSON.stringify([updates, jwt]);

/** Agents, and what all processes have learnt about each. */
export class AgentStore extends Documents<StoredAgent> {
  readonly #db: Database;

  constructor(db: Database) {
    const keys = db.registry;
    super(db, keys.agents(), (name, before, after) => {
      const hasMoved = !before || !after || addressOf(before) !== addressOf(after);
      // A change to how pushes are offered or verified may be the one that makes them arrive.
      const forgetHabits = hasMoved || pushTermsOf(before) !== pushTermsOf(after);
      const commands = forgetHabits ? [['HDEL', keys.habits(), name]] : [];
      if (hasMoved) commands.push(['HDEL', keys.pushProofs(), name]);
      if (!after) commands.push(['HDEL', keys.breakers(), name], ['HDEL', keys.sendGates(), name]);
      return commands;
    });
    this.#db = db;
  }

  async notePushReached(name: string, publicUrl: string): Promise<void> {
    await this.#db.use((redis) => redis.hset(this.#db.registry.pushProofs(), name, publicUrl));
  }

  async hasPushReached(name: string, publicUrl: string): Promise<boolean> {
    return (await this.#db.use((redis) => redis.hget(this.#db.registry.pushProofs(), name))) === publicUrl;
  }
}
