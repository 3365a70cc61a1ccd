import { LRUCache } from 'lru-cache';
import type { OAuth2Config } from '../config/agent.js';
import { perInbox, type Runtime } from '../runtime.js';
import { beginProbe, afterFailure, type Breaker } from '../scheduling/breaker.js';
import { TIMINGS } from '../scheduling/timings.js';
import { readUpTo } from '../support/http/outbound.js';
import { fingerprint } from '../support/ids.js';
import { compact, isObject } from '../support/objects.js';
import { oneLine, percentEncoded, withoutQuery } from '../support/text.js';
import { jsonOf, numberIn, pauseAskedFor, succeeded } from './http-answer.js';
import { CallError, connectionFault } from './errors.js';

const MAX_BYTES = 1 << 20;

interface Grant {
  value: string;
  lifetimeMs: number;
}

/** Servers differ in every other field, so only the token and its lifetime are read. Some answer with a form. */
function grantIn(bytes: Buffer): Grant | undefined {
  const json = jsonOf({ bytes });
  const { access_token: value, expires_in: seconds } = isObject(json)
    ? json
    : Object.fromEntries(new URLSearchParams(String(bytes).trim()));
  if (typeof value !== 'string' || !/^[!-~]+$/.test(value)) return undefined;
  const lifetimeMs = numberIn(seconds) * 1000;
  return { value, lifetimeMs: lifetimeMs > 0 ? lifetimeMs : TIMINGS.agents.tokenLifetimeMs };
}

/** One agent's access token, which all calls of this process share. It is never stored. */
export class TokenSource {
  /** The endpoint without its query. */
  readonly #name: string;
  #token: { value: string; renewAt: number; expiresAt: number } | undefined;
  #fetching: Promise<string> | undefined;
  /** While the breaker is open, the calls between its probes get the endpoint's last error. */
  #outage: { breaker: Breaker; error: CallError } | undefined;
  #sendsSecretInBody = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly config: OAuth2Config,
  ) {
    this.#name = `The token endpoint ${withoutQuery(new URL(config.tokenUrl))}`;
  }

  /** A send is tried even while the breaker is open, unless the endpoint has asked for a pause. */
  async get(isSend: boolean): Promise<string> {
    if (this.#token && performance.now() < this.#token.renewAt) return this.#token.value;
    try {
      if (!this.#fetching) this.#passBreaker(isSend);
      return await (this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined)));
    } catch (error) {
      if (this.#token && performance.now() < this.#token.expiresAt) return this.#token.value;
      throw error;
    }
  }

  /** Call this when the agent refuses a token. If many calls report the same token, it is renewed only once. */
  drop(value: string): void {
    if (this.#token?.value === value) this.#token = undefined;
  }

  #passBreaker(isSend: boolean): void {
    if (!this.#outage) return;
    const { breaker, error } = this.#outage;
    const now = performance.now();
    if (now < breaker.heldUntil)
      throw new CallError(error.code, 'failed', error.message, {
        mayPass: true,
        retryAfterMs: Math.ceil(breaker.heldUntil - now),
      });
    if (now < breaker.probeAt && !isSend) throw error;
    this.#outage = { breaker: beginProbe(breaker, now), error };
  }

  async #fetch(): Promise<string> {
    const askedAt = performance.now();
    // Sooner than the call itself gives up, so that its error names the endpoint.
    const halfCallMs = Math.ceil(this.runtime.settings.agentTimeoutMs / 2);
    const signal = AbortSignal.timeout(Math.min(TIMINGS.agents.credentialsTimeoutMs, halfCallMs));
    const { value, lifetimeMs } = await this.#ask(this.#sendsSecretInBody, signal)
      .catch(async (error: CallError) => {
        // Servers differ in where they want the secret, and do not say. If both ways are refused, the first error is shown.
        if (error.code !== 'token_refused') throw error;
        const grant = await this.#ask(!this.#sendsSecretInBody, signal).catch((second: CallError) =>
          Promise.reject(second.mayPass ? second : error),
        );
        this.#sendsSecretInBody = !this.#sendsSecretInBody;
        return grant;
      })
      .catch((error: CallError) => {
        const { message, retryAfterMs, mayPass } = error;
        const cause = retryAfterMs === undefined ? (mayPass ? 'unreachable' : 'refusals') : 'retry-after';
        this.#outage = {
          breaker: afterFailure(this.#outage?.breaker, { cause, message, retryAfterMs }, performance.now()),
          error,
        };
        throw error;
      });
    this.#outage = undefined;
    const expiresAt = askedAt + lifetimeMs;
    this.#token = {
      value,
      expiresAt,
      renewAt: expiresAt - Math.min(lifetimeMs / 4, TIMINGS.agents.tokenMarginMs),
    };
    return value;
  }

  async #ask(inBody: boolean, signal: AbortSignal): Promise<Grant> {
    const { clientId, clientSecret, scopes, audience, params } = this.config;
    const basic = btoa(`${percentEncoded(clientId)}:${percentEncoded(clientSecret)}`);
    const form = compact({
      grant_type: 'client_credentials',
      scope: scopes?.join(' ') || undefined,
      audience,
      ...params,
      ...(inBody && { client_id: clientId, client_secret: clientSecret }),
    }) as Record<string, string>;
    const body = new URLSearchParams(form).toString();
    try {
      return await this.#post(body, inBody ? {} : { authorization: `Basic ${basic}` }, signal);
    } catch (thrown) {
      if (thrown instanceof CallError) throw thrown.without([clientSecret, basic]);
      const fault = signal.aborted
        ? 'did not answer in time'
        : `cannot be reached: ${connectionFault(thrown)}`;
      throw new CallError('token_unavailable', 'failed', `${this.#name} ${fault}`, { mayPass: true });
    }
  }

  async #post(body: string, credentials: Record<string, string>, signal: AbortSignal): Promise<Grant> {
    const headers = {
      'content-type': 'application/x-www-form-urlencoded',
      accept: 'application/json',
      ...credentials,
    };
    const url = new URL(this.config.tokenUrl);
    const response = await this.runtime.outbound.request(url, {
      method: 'POST',
      headers,
      body,
      signal,
      fresh: true,
    });
    const bytes = (await readUpTo(response, MAX_BYTES)) ?? Buffer.alloc(0);
    const refused = (why: string): CallError => new CallError('token_refused', 'failed', why);
    if (succeeded(response)) {
      const grant = grantIn(bytes);
      if (grant) return grant;
      // The answer is not quoted: it may hold some other token.
      throw refused(`${this.#name} gave no token: its answer has no usable access_token`);
    }
    const { status } = response;
    const said = `${this.#name} answered ${status}: ${oneLine(String(bytes))}.`;
    if (status < 500 && status !== 429) throw refused(`${said} Check the agent's oauth2 settings.`);
    const retryAfterMs = pauseAskedFor(response);
    throw new CallError('token_unavailable', 'failed', said, { mayPass: true, retryAfterMs });
  }
}

const sources = perInbox(() => new LRUCache<string, TokenSource>({ max: 1000 }));

export function tokenSourceFor(runtime: Runtime, config: OAuth2Config): TokenSource {
  const [all, key] = [sources(runtime), fingerprint(config)];
  return all.get(key) ?? (all.set(key, new TokenSource(runtime, config)).get(key) as TokenSource);
}
