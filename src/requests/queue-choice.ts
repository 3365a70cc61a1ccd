// Which of an agent's queued requests is next. It is the oldest, unless that one waits behind a breaker or has been refused.
import { credentialsOfRequest } from '../agents/credentials.js';
import type { AgentBreakers, Standing } from '../redis/stores/breakers.js';
import type { Runtime } from '../runtime.js';
import type { Breaker } from '../scheduling/breaker.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';

const PAGE = 100;

export type Choice =
  | { action: 'send'; request: StoredRequest; credentials: string }
  | { action: 'fail'; request: StoredRequest; error: RequestRecord['error'] }
  | { action: 'wait'; ms: number };

interface Queued {
  request: StoredRequest;
  credentials: string;
}

function fail(request: StoredRequest, error = request.record.error): Choice {
  return { action: 'fail', request, error };
}

export const hasWaitedTooLong = ({ record }: StoredRequest, { since }: Breaker, now: number): boolean =>
  now - Math.max(since, Date.parse(record.createdAt)) > TIMINGS.sends.retryForMs;

/** One worker's way through one agent's queue. */
export class QueueChooser {
  /** All requests up to `after` wait behind a breaker, for as long as the breakers stay as they are. */
  #skip: { breakers: string; until: number; after?: StoredRequest } = { breakers: '', until: 0 };

  constructor(
    private readonly runtime: Runtime,
    private readonly agent: string,
  ) {}

  #withCredentials(requests: StoredRequest[]): Promise<Queued[]> {
    return Promise.all(
      requests.map(async (request) => ({
        request,
        credentials: await credentialsOfRequest(this.runtime, request.record),
      })),
    );
  }

  /** Pages begin small, since the first request is nearly always the one. */
  async *#oldestFirst(after: StoredRequest | undefined): AsyncGenerator<Queued> {
    for (let limit = 1; ; limit = Math.min(limit * 10, PAGE)) {
      const page = await this.runtime.store.requests.queuedAfter(this.agent, after, limit);
      if (page.length === 0) return;
      yield* await this.#withCredentials(page);
      after = page.at(-1);
    }
  }

  /** Tries different work, new work first: the old messages may be the ones that are wrong. */
  async #probeOfRefusals(oldest: Queued, { breaker, refusals }: Standing, now: number): Promise<Choice> {
    const { items } = await this.runtime.store.requests.newest(this.agent, 'queued', { limit: PAGE });
    const candidates = [...(await this.#withCredentials(items)), oldest]
      .filter(({ credentials }) => credentials === oldest.credentials)
      .sort((a, b) => (a.request.refusedAt ?? 0) - (b.request.refusedAt ?? 0));
    const [best = oldest] = candidates;
    const isOwnFault =
      best.request.refusedAt !== undefined &&
      refusals?.mayBeTheMessage &&
      now - (breaker?.since ?? now) > TIMINGS.sends.ownFaultMs;
    return isOwnFault ? fail(oldest.request) : { action: 'send', ...best };
  }

  async next(oldest: StoredRequest, all: AgentBreakers | undefined): Promise<Choice> {
    if (!all) return { action: 'send', request: oldest, credentials: '' };
    const choice = await this.#choose(all);
    // A message that was refused after `all` was read is missing from its refusals, and would be failed too soon.
    const isStale =
      choice.action === 'fail' &&
      JSON.stringify(await this.runtime.store.breakers.get(this.agent)) !== JSON.stringify(all);
    return isStale ? { action: 'wait', ms: 0 } : choice;
  }

  async #choose(all: AgentBreakers): Promise<Choice> {
    const { db, requests } = this.runtime.store;
    const now = db.now();
    const breakers = JSON.stringify(all);
    if (this.#skip.breakers !== breakers || this.#skip.until <= now)
      this.#skip = { breakers, until: now + TIMINGS.sends.skipMs };

    let undecided: StoredRequest | undefined;
    // One of the skipped requests may have been queued again, so they are read once more before a long sleep.
    let wakeAt = this.#skip.after ? this.#skip.until : Infinity;
    for await (const queued of this.#oldestFirst(this.#skip.after)) {
      const { request, credentials } = queued;
      const standing = all.byCredentials[credentials] ?? {};
      const { breaker, refusals, closedAt = 0 } = standing;
      const { refusedAt = 0, record } = request;
      if (breaker) {
        if (hasWaitedTooLong(request, breaker, now))
          return fail(request, record.error ?? { code: 'agent_error', message: breaker.message });
        if (breaker.probeAt <= now)
          return breaker.cause === 'refusals'
            ? this.#probeOfRefusals(queued, standing, now)
            : { action: 'send', ...queued };
        this.#skip.until = Math.min(this.#skip.until, breaker.probeAt);
        wakeAt = Math.min(wakeAt, breaker.probeAt);
        if (!undecided) this.#skip.after = request;
      } else if (refusedAt <= Math.max(closedAt, all.resetAt ?? 0)) {
        return { action: 'send', ...queued };
      } else if (
        refusals?.messageIds.includes(record.messageId) &&
        now - refusedAt < TIMINGS.sends.undecidedMs
      ) {
        undecided ??= request;
      } else {
        return fail(request);
      }
    }
    if (!undecided) return { action: 'wait', ms: wakeAt - now };
    // If no open call can show that the agent refuses everything, the refused message fails.
    return (await requests.countPending(this.agent)) > 0
      ? { action: 'wait', ms: wakeAt - now }
      : fail(undecided);
  }
}
