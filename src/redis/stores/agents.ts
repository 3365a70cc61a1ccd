import { addressOf, type AgentConfig, type OAuth2Config } from '../../config/agent.js';
import type { Database } from '../connection/database.js';
import { Documents } from './documents.js';

export interface StoredAgent extends Omit<AgentConfig, 'headers' | 'oauth2'> {
  name: string;
  headers?: { names: string[]; encrypted: string };
  oauth2?: Omit<OAuth2Config, 'clientSecret'> & { encryptedSecret: string };
  createdAt: number;
  updatedAt: number;
}

const pushTermsOf = ({ updates, jwt, pushTo }: StoredAgent): string => JSON.stringify([updates, jwt, pushTo]);

/** Agents, and what all processes have learnt about each. */
export class AgentStore extends Documents<StoredAgent> {
  constructor(db: Database) {
    const keys = db.registry;
    super(db, keys.agents(), (name, before, after) => {
      const hasMoved = !before || !after || addressOf(before) !== addressOf(after);
      // A change to how pushes are offered or verified may be the one that makes them arrive.
      const forgetHabits = hasMoved || pushTermsOf(before) !== pushTermsOf(after);
      const commands = forgetHabits ? [['HDEL', keys.habits(), name]] : [];
      if (hasMoved) commands.push(['HDEL', keys.pushProofs(), name]);
      if (!after) commands.push(['HDEL', keys.breakers(), name], ['HDEL', keys.sendCounts(), name]);
      return [...commands, ['WAKE', keys.queuedAgents(), name]];
    });
  }

  async notePushReached(name: string, publicUrl: string): Promise<void> {
    await this.db.use((redis) => redis.hset(this.db.registry.pushProofs(), name, publicUrl));
  }

  /** An agent's last good JWKS, so that a process which starts while its server is down can verify pushes. */
  async jwks(url: string): Promise<string | undefined> {
    return (await this.db.use((redis) => redis.get(this.db.registry.jwks(url)))) ?? undefined;
  }

  async keepJwks(url: string, json: string, ms: number): Promise<void> {
    await this.db.use((redis) => redis.set(this.db.registry.jwks(url), json, 'PX', ms));
  }

  async hasPushReached(name: string, publicUrl: string): Promise<boolean> {
    return (await this.db.hget(this.db.registry.pushProofs(), name)) === publicUrl;
  }
}
