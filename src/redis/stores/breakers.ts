import { afterFailure, type Breaker } from '../../scheduling/breaker.js';
import { TIMINGS } from '../../scheduling/timings.js';
import type { Database } from '../connection/database.js';
import { Documents } from './documents.js';

/** Queued sends that were refused in the same way, with none accepted since. */
export interface Refusals {
  /** The error's codes. */
  kind: string;
  /** The error is one that a single wrong message can get too. */
  mayBeTheMessage: boolean;
  /** When the first of them left. */
  since: number;
  messageIds: string[];
}

/** How calls with one set of credentials are going. */
export interface Standing {
  breaker?: Breaker;
  refusals?: Refusals;
  /** When its breaker last closed. What was refused before then gets another try. */
  closedAt?: number;
}

export interface AgentBreakers {
  /** Open while the agent is away, whoever calls. */
  away?: Breaker;
  /** By `credentialsId`, so that one customer's key holds up no other's. */
  byCredentials: Record<string, Standing>;
  /** When the agent's settings last changed. What was refused before then gets another try. */
  resetAt?: number;
}

const lastNewsOf = ({ breaker, refusals, closedAt = 0 }: Standing): number =>
  Math.max(breaker?.probeAt ?? 0, refusals?.since ?? 0, closedAt);

/** The breakers of each agent, which all processes share. */
export class BreakerStore extends Documents<AgentBreakers> {
  constructor(db: Database) {
    super(db, db.registry.breakers(), (agent) => [['WAKE', db.registry.queuedAgents(), agent]]);
  }

  /** `edit` changes the agent's breakers and those of one set of credentials in place. Nothing is written if they stay the same. */
  async change(
    agent: string,
    credentials: string,
    edit: (all: AgentBreakers, standing: Standing, now: number) => void,
  ): Promise<void> {
    await this.update(agent, (all = { byCredentials: {} }) => {
      const [before, now] = [JSON.stringify(all), this.db.now()];
      edit(all, (all.byCredentials[credentials] ??= {}), now);
      const kept = Object.entries(all.byCredentials).filter(
        ([, each]) => now - lastNewsOf(each) < TIMINGS.breaker.forgetMs,
      );
      const next = { ...all, byCredentials: Object.fromEntries(kept) };
      return JSON.stringify(next) === before ? undefined : { next };
    });
  }

  /** Keeps polls, streams and queued sends with these credentials from the agent for a time. */
  hold(agent: string, credentials: string, retryAfterMs: number, message: string): Promise<void> {
    return this.change(agent, credentials, (_all, standing, now) => {
      standing.breaker = afterFailure(standing.breaker, { cause: 'retry-after', message, retryAfterMs }, now);
    });
  }

  /** How much longer a `Retry-After` holds these credentials. */
  async heldMs(agent: string, credentials: string): Promise<number> {
    const heldUntil = (await this.get(agent))?.byCredentials[credentials]?.breaker?.heldUntil ?? 0;
    return Math.max(0, heldUntil - this.db.now());
  }

  /** Closes all of an agent's breakers. */
  async reset(agent: string): Promise<void> {
    await this.update(agent, (all) => all && { next: { byCredentials: {}, resetAt: this.db.now() } });
  }
}
