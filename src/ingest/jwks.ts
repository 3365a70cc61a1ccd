import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from 'jose';
import pTimeout from 'p-timeout';
import { faultReporter } from '../config/logger.js';
import { readJson } from '../protocol/json.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { readUpTo, type Outbound } from '../support/http/outbound.js';
import { messageOf } from '../support/text.js';

const MAX_REDIRECTS = 3;
const MAX_BYTES = 1 << 20;

interface Fetched {
  jwks: JSONWebKeySet;
  at: number;
}

const waitAtMost = (milliseconds: number, work: Promise<void>): Promise<void> =>
  pTimeout(work, { milliseconds, message: false });

async function download(outbound: Outbound, jwksUrl: string): Promise<JSONWebKeySet> {
  const signal = AbortSignal.timeout(TIMINGS.agents.credentialsTimeoutMs);
  let url = new URL(jwksUrl);
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects += 1) {
    const response = await outbound.request(url, {
      signal,
      fresh: true,
      headers: { accept: 'application/json' },
    });
    const bytes = await readUpTo(response, MAX_BYTES);
    if (!bytes) throw new Error('its answer is too large');
    if (response.status === 200) return readJson(bytes, 'keys_unavailable') as JSONWebKeySet;
    const location = response.header('location');
    if (location === undefined) throw new Error(`it answered ${response.status}`);
    const next = new URL(location, url);
    if (next.origin !== url.origin) throw new Error(`it redirects to another origin, ${next.origin}`);
    url = next;
  }
  throw new Error('it redirects too often');
}

/** One agent's keys. Agents do not retry a push, so trouble at their server must cost as few as can be. */
export class KeySet {
  readonly #report: (error: unknown) => void;
  #cached: { find: JWTVerifyGetKey; at: number } | undefined;
  #restoring: Promise<void> | undefined;
  #fetching: Promise<void> | undefined;
  #triedAt = -Infinity;
  /** Why the last fetch failed. */
  #fault: string | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly url: string,
  ) {
    this.#report = faultReporter(runtime.log, "Cannot renew an agent's keys", {
      origin: new URL(url).origin,
    });
  }

  get #age(): number {
    return Date.now() - (this.#cached?.at ?? -Infinity);
  }

  #cache({ jwks, at }: Fetched): void {
    this.#cached = { find: createLocalJWKSet(jwks), at };
  }

  async #restore(): Promise<void> {
    const json = await this.runtime.store.agents.jwks(this.url);
    if (json && !this.#cached) this.#cache(JSON.parse(json) as Fetched);
  }

  async #fetch(): Promise<void> {
    try {
      const fetched = { jwks: await download(this.runtime.outbound, this.url), at: Date.now() };
      this.#cache(fetched);
      this.#fault = undefined;
      this.runtime.store.agents
        .keepJwks(this.url, JSON.stringify(fetched), TIMINGS.ingest.keysKeptMs)
        .catch(this.#report);
    } catch (error) {
      this.#fault = messageOf(error);
      this.#report(this.#fault);
    } finally {
      this.#triedAt = performance.now();
      this.#fetching = undefined;
    }
  }

  async #renew(): Promise<void> {
    if (performance.now() - this.#triedAt >= TIMINGS.ingest.keysRefetchMs) this.#fetching ??= this.#fetch();
    await this.#fetching;
  }

  /** Throws `keys_unavailable` if the fault is not the sender's. */
  readonly find: JWTVerifyGetKey = async (header, token) => {
    const { keysFreshMs, keysKeptMs, keysRefetchMs } = TIMINGS.ingest;
    if (!this.#cached)
      await waitAtMost(keysRefetchMs, (this.#restoring ??= this.#restore().catch(this.#report)));
    if (this.#age > keysKeptMs) await this.#renew();
    else if (this.#age > keysFreshMs) await waitAtMost(this.#fault ? 1 : keysRefetchMs, this.#renew());

    for (let renewed = false; ; renewed = true) {
      try {
        if (this.#cached && this.#age <= keysKeptMs) return await this.#cached.find(header, token);
      } catch (error) {
        if (!(error instanceof errors.JWKSNoMatchingKey) || (renewed && !this.#fault)) throw error;
      }
      if (renewed)
        throw new InboxError('keys_unavailable', `The agent's jwksUrl gave no keys: ${this.#fault}`);
      await this.#renew();
    }
  };
}
