import pTimeout from 'p-timeout';
import { headersOf, oauth2Of, type Access } from '../agents/credentials.js';
import { headersSchema } from '../config/agent.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { readUpTo, type OutboundRequest, type OutboundResponse } from '../support/http/outbound.js';
import { lowerCased } from '../support/objects.js';
import { messageOf, withoutQuery } from '../support/text.js';
import { validate } from '../support/validate.js';
import { CallError, connectionFault, isProxyRefusal } from './errors.js';
import type { FileFilter } from './file-filter.js';
import { isUnauthorized, type HttpAnswer, type Opened } from './http-answer.js';
import { tokenSourceFor, type TokenSource } from './oauth2.js';
import { sessionIn } from './quirks.js';

const MAX_REDIRECTS = 3;

export const EXTENSION_HEADERS = { '1.0': 'a2a-extensions', '0.3': 'x-a2a-extensions' };

export interface HttpRequest extends Pick<OutboundRequest, 'method' | 'body' | 'onLeaving' | 'silenceMs'> {
  url: string;
  headers: Record<string, string>;
  /** It begins work, so it must not be repeated on a guess. */
  isSend?: boolean;
  /** Default true. */
  followsRedirects?: boolean;
}

/** A limit on what is read, with the setting that raises it. */
export interface SizeLimit {
  bytes: number;
  setting: string;
}

export interface Scope {
  signal: AbortSignal;
  taskId?: string;
  access?: Access;
  traceparent?: string;
  /** Its calls send a message, or prepare that. */
  isForSend?: boolean;
  /** Called for each MiB of an answer. */
  onProgress?(): void;
}

/** Makes the function that counts bytes, and calls `listener` whenever another MiB has come. */
export function everyMebibyte(listener: (() => void) | undefined): (bytes: number) => void {
  let count = 0;
  return (bytes) => {
    if ((count += bytes) < 1 << 20) return;
    count = 0;
    listener?.();
  };
}

/** Makes the HTTP requests to one agent. Its credentials go to the origins of its `url` and `endpoint`, and nowhere else. */
export class Transport {
  /** Every credential that was sent, to keep out of errors. */
  readonly secrets = new Set<string>();
  /** The session that the agent's answers have named. */
  session: Record<string, string> | undefined;
  /** The agent's `url` and `endpoint`. */
  readonly #ownUrls: URL[];

  constructor(
    private readonly runtime: Runtime,
    private readonly agent: StoredAgent,
    private readonly scope: Scope,
  ) {
    this.#ownUrls = [agent.url, agent.endpoint?.url].flatMap((url) =>
      url === undefined ? [] : new URL(url),
    );
  }

  #tokenSource(): TokenSource | undefined {
    const config = oauth2Of(this.runtime, this.agent);
    // A task's own token takes the place of the agent's.
    if (!config || 'authorization' in lowerCased(this.scope.access?.headers)) return undefined;
    return tokenSourceFor(this.runtime, config);
  }

  async #authorize(url: URL, { method = 'GET', body }: HttpRequest): Promise<Record<string, string>> {
    const { authorize, settings } = this.runtime;
    if (!authorize) return {};
    const call = async (): Promise<unknown> =>
      authorize({ agent: this.agent.name, taskId: this.scope.taskId, method, url: url.href, body });
    try {
      const headers = await pTimeout(call(), {
        milliseconds: settings.agentTimeoutMs / 2,
        fallback: () => Promise.reject(new Error('it did not answer in time')),
      });
      return validate(headersSchema, headers ?? {}, 'headers');
    } catch (error) {
      const message = `The application's authorize function failed: ${messageOf(error)}`;
      throw new CallError('authorize_failed', 'failed', message, { mayPass: true });
    }
  }

  async #credentials(
    url: URL,
    request: HttpRequest,
    token: string | undefined,
  ): Promise<Record<string, string>> {
    const { access } = this.scope;
    const layers = [
      headersOf(this.runtime, this.agent),
      token === undefined ? undefined : { authorization: `Bearer ${token}` },
      await this.#authorize(url, request),
      access?.session,
      this.session,
      access?.headers,
    ];
    const headers = Object.assign({}, ...layers.map((layer) => lowerCased(layer))) as Record<string, string>;
    const inQueries = this.#ownUrls.flatMap(({ searchParams }) => [...searchParams.values()]);
    for (const secret of [...Object.values(headers), ...inQueries]) this.secrets.add(secret);
    return headers;
  }

  /** Turns a fault of the connection into an outcome. */
  toCallError(error: unknown, from: string, hasLeft = true): CallError {
    if (error instanceof CallError) return error;
    const timedOut = this.scope.signal.aborted;
    if (!hasLeft || isProxyRefusal(error)) {
      const cause = connectionFault(timedOut ? { code: 'ETIMEDOUT' } : error);
      return new CallError('agent_unreachable', 'failed', `${from} cannot be reached: ${cause}`, {
        mayPass: true,
      });
    }
    if (timedOut || String((error as { code?: unknown }).code).endsWith('_TIMEOUT'))
      return new CallError('agent_timeout', 'unknown', `${from} did not answer in time`);
    return new CallError(
      'outcome_unknown',
      'unknown',
      `The connection to ${from} broke before its answer: ${messageOf(error)}`,
    );
  }

  async #send(
    url: URL,
    request: HttpRequest,
    headers: Record<string, string>,
    fresh: boolean,
  ): Promise<OutboundResponse> {
    const { signal } = this.scope;
    let hasLeft = false;
    const onLeaving = (): void => {
      hasLeft = true;
      request.onLeaving?.();
    };
    try {
      return await this.runtime.outbound.request(url, { ...request, headers, signal, fresh, onLeaving });
    } catch (thrown) {
      const error = this.toCallError(thrown, withoutQuery(url), hasLeft);
      // The server may have closed a kept-alive connection just as it was used.
      if (error.code === 'outcome_unknown' && !fresh) return this.#send(url, request, headers, true);
      throw error;
    }
  }

  async #openOnce(url: URL, request: HttpRequest, isRenewal = false): Promise<Opened> {
    const sameOrigin = this.#ownUrls.filter(({ origin }) => origin === url.origin);
    const isOwnOrigin = sameOrigin.length > 0;
    const query = sameOrigin.flatMap(({ search }) => search.slice(1).split('&'));
    const missing = query.filter((pair) =>
      [...new URLSearchParams(pair).keys()].some((name) => !url.searchParams.has(name)),
    );
    url.search = [url.search.slice(1), ...new Set(missing)].filter(Boolean).join('&');

    const source = isOwnOrigin ? this.#tokenSource() : undefined;
    const token = await source?.get(this.scope.isForSend === true);
    const own = lowerCased(request.headers);
    const credentials = isOwnOrigin ? await this.#credentials(url, request, token) : {};
    const headers: Record<string, string> = {
      ...(this.scope.traceparent && { traceparent: this.scope.traceparent }),
      ...own,
      ...credentials,
    };
    // Extensions that the agent's fixed headers name add to the task's own.
    for (const name of Object.values(EXTENSION_HEADERS))
      if (own[name] && credentials[name]) headers[name] = `${credentials[name]},${own[name]}`;
    const response = await this.#send(url, request, headers, request.isSend === true);
    if (isUnauthorized(response) && token !== undefined && !isRenewal) {
      source?.drop(token);
      await response.discard();
      return this.#openOnce(url, request, true);
    }
    if (isOwnOrigin) this.session = sessionIn(response) ?? this.session;
    const hasCredentials =
      this.agent.headers ??
      this.agent.oauth2 ??
      Object.keys(this.scope.access?.headers ?? {})[0] ??
      this.runtime.authorize;
    return {
      ...response,
      from: withoutQuery(url),
      withheld: !isOwnOrigin && hasCredentials !== undefined,
      sent: Object.keys(headers),
    };
  }

  /** Resolves once the headers have come. Redirects are followed by hand, so that no other origin gets the credentials. */
  async open(request: HttpRequest): Promise<Opened> {
    let url = new URL(request.url);
    for (let redirects = 0; ; redirects += 1) {
      const response = await this.#openOnce(url, request);
      const { status } = response;
      const location = response.header('location');
      // Any other redirect would turn a POST into a GET.
      const follows =
        status === 307 || status === 308 || (status >= 301 && status <= 303 && request.body === undefined);
      const next = follows && location !== undefined ? URL.parse(location, url.href) : null;
      if (!next || redirects === MAX_REDIRECTS || request.followsRedirects === false) return response;
      await response.discard();
      url = next;
    }
  }

  /** The limit on a result, or on any other body. */
  limit(kind: 'result' | 'body'): SizeLimit {
    const { maxResultBytes, maxBodyBytes } = this.runtime.settings;
    return kind === 'result'
      ? { bytes: maxResultBytes, setting: 'INBOX_MAX_RESULT_BYTES' }
      : { bytes: maxBodyBytes, setting: 'INBOX_MAX_BODY_BYTES' };
  }

  /** The limit is on what is sent, whatever `filter` leaves of it. */
  async read(response: Opened, limit: SizeLimit, filter?: FileFilter): Promise<HttpAnswer> {
    const noteBytes = everyMebibyte(() => this.scope.onProgress?.());
    const take = (piece: Buffer): Buffer | Promise<Buffer> => {
      noteBytes(piece.length);
      return filter?.add(piece) ?? piece;
    };
    const bytes = await readUpTo(response, limit.bytes, take).catch((error: unknown) =>
      Promise.reject(this.toCallError(error, response.from)),
    );
    if (!bytes) throw tooLarge(limit);
    return { ...response, bytes };
  }
}

export function tooLarge({ bytes, setting }: SizeLimit): CallError {
  return new CallError(
    'response_too_large',
    'unknown',
    `The answer is larger than ${bytes} bytes (${setting})`,
  );
}
