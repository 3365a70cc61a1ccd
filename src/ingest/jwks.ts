import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from 'jose';
import { faultReporter } from '../config/logger.js';
import { readJson } from '../protocol/json.js';
import type { Runtime } from '../runtime.js';
import { withDeadline } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { Outbound, readUpTo } from '../support/http/outbound.js';
import { messageOf } from '../support/text.js';

const FRESH_MS = 600_000;
/** How long the last good keys serve while their server is down. A key that was withdrawn meanwhile passes too. */
const KEPT_MS = 86_400_000;
/** The keys are fetched at most this often, however many unknown `kid`s come. */
const REFETCH_MS = 1000;
const TIMEOUT_MS = 10_000;
/** With older keys at hand, a push waits no longer than this for newer ones. Some senders give up after 5 s. */
const PATIENCE_MS = 1000;
const MAX_REDIRECTS = 3;
const MAX_BYTES = 1 << 20;

interface Fetched {
  jwks: JSONWebKeySet;
  at: number;
}

async function download(outbound: Outbound, jwksUrl: string): Promise<JSONWebKeySet> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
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
  readonly #runtime: Runtime;
  readonly #url: string;
  readonly #report: (error: unknown) => void;
  #cached: { find: JWTVerifyGetKey; at: number } | undefined;
  #restoring: Promise<void> | undefined;
  #fetching: Promise<void> | undefined;
  #triedAt = -Infinity;
  /** Why the last fetch failed. */
  #fault: string | undefined;

  constructor(runtime: Runtime, url: string) {
    this.#runtime = runtime;
    this.#url = url;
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
    const json = await this.#runtime.store.deployment.jwks(this.#url);
    if (json && !this.#cached) this.#cache(JSON.parse(json) as Fetched);
  }

  async #fetch(): Promise<void> {
    try {
      const fetched = { jwks: await download(this.#runtime.outbound, this.#url), at: Date.now() };
      this.#cache(fetched);
      this.#fault = undefined;
      this.#runtime.store.deployment
        .keepJwks(this.#url, JSON.stringify(fetched), KEPT_MS)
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
    if (performance.now() - this.#triedAt >= REFETCH_MS) this.#fetching ??= this.#fetch();
    await this.#fetching;
  }

  /** Throws `keys_unavailable` if the fault is not the sender's. */
  readonly find: JWTVerifyGetKey = async (header, token) => {
    if (!this.#cached)
      await withDeadline(
        (this.#restoring ??= this.#restore().catch(this.#report)),
        PATIENCE_MS,
        () => undefined,
      );
    if (this.#age > KEPT_MS) await this.#renew();
    else if (this.#age > FRESH_MS)
      await withDeadline(this.#renew(), this.#fault ? 0 : PATIENCE_MS, () => undefined);

    for (let renewed = false; ; renewed = true) {
      try {
        if (this.#cached && this.#age <= KEPT_MS) return await this.#cached.find(header, token);
      } catch (error) {
        if (!(error instanceof errors.JWKSNoMatchingKey) || (renewed && !this.#fault)) throw error;
      }
      if (renewed)
        throw new InboxError('keys_unavailable', `The agent's jwksUrl gave no keys: ${this.#fault}`);
      await this.#renew();
    }
  };
}
