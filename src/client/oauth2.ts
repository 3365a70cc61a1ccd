import type { ClientAuth, TokenEndpointResponse } from 'oauth4webapi';
import type { OAuth2Config } from '../config/agent.js';
import type { Runtime } from '../runtime.js';
import { Outbound, readUpTo, type OutboundRequest } from '../support/http/outbound.js';
import { compact } from '../support/objects.js';
import { oneLine, withoutQuery } from '../support/text.js';
import { CallError, connectionFault } from './errors.js';

const TIMEOUT_MS = 10_000;
const MAX_BYTES = 1 << 20;
/** For a token that does not say how long it lasts. A 401 renews it sooner. */
const DEFAULT_LIFETIME_MS = 3_600_000;
const MAX_MARGIN_MS = 60_000;

/** One agent's access token, which all calls of this process share. It is never stored. */
export class TokenSource {
  readonly #outbound: Outbound;
  readonly #config: OAuth2Config;
  readonly #timeoutMs: number;
  /** The endpoint without its query. */
  readonly #name: string;
  #token: { value: string; renewAt: number } | undefined;
  #fetching: Promise<string> | undefined;
  #sendsSecretInBody = false;

  constructor({ outbound, settings }: Runtime, config: OAuth2Config) {
    this.#outbound = outbound;
    this.#config = config;
    // Sooner than the call itself gives up, so that its error names the endpoint.
    this.#timeoutMs = Math.min(TIMEOUT_MS, Math.ceil(settings.agentTimeoutMs / 2));
    this.#name = `The token endpoint ${withoutQuery(new URL(config.tokenUrl))}`;
  }

  async get(): Promise<string> {
    if (this.#token && performance.now() < this.#token.renewAt) return this.#token.value;
    return (this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined)));
  }

  /** For a token that the agent has refused. Of many calls that say so, only the first causes a new one. */
  drop(value: string): void {
    if (this.#token?.value === value) this.#token = undefined;
  }

  async #fetch(): Promise<string> {
    const askedAt = performance.now();
    const signal = AbortSignal.timeout(this.#timeoutMs);
    const { access_token: value, expires_in: seconds } = await this.#ask(
      this.#sendsSecretInBody,
      signal,
    ).catch(async (error: CallError) => {
      // Servers differ in where they want the secret, and do not say. If both ways fail, the first error is shown.
      if (error.code !== 'token_refused') throw error;
      const answer = await this.#ask(!this.#sendsSecretInBody, signal).catch(() => Promise.reject(error));
      this.#sendsSecretInBody = !this.#sendsSecretInBody;
      return answer;
    });
    const lifetimeMs = seconds ? seconds * 1000 : DEFAULT_LIFETIME_MS;
    this.#token = { value, renewAt: askedAt + lifetimeMs - Math.min(lifetimeMs / 4, MAX_MARGIN_MS) };
    return value;
  }

  async #post(request: OutboundRequest): Promise<Response> {
    const response = await this.#outbound.request(new URL(this.#config.tokenUrl), request);
    const text = String((await readUpTo(response, MAX_BYTES)) ?? '');
    const { status } = response;
    if (status === 200) return new Response(text, { headers: { 'content-type': 'application/json' } });
    const mayPass = status >= 500 || status === 429;
    const advice = mayPass ? '' : " Check the agent's oauth2 settings.";
    const message = `${this.#name} answered ${status}: ${oneLine(text)}.${advice}`;
    throw new CallError(mayPass ? 'token_unavailable' : 'token_refused', 'failed', message, { mayPass });
  }

  async #ask(inBody: boolean, signal: AbortSignal): Promise<TokenEndpointResponse> {
    const oauth = await import('oauth4webapi');
    const { tokenUrl, clientId, clientSecret, scopes, audience } = this.#config;
    const [server, client] = [{ issuer: tokenUrl, token_endpoint: tokenUrl }, { client_id: clientId }];
    // The library's own Basic also escapes "-", "_" and ".", which many servers do not undo.
    const pair = btoa(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`);
    const basic: ClientAuth = (_server, _client, _body, headers) =>
      headers.set('authorization', `Basic ${pair}`);
    const parameters = compact({ scope: scopes?.join(' ') || undefined, audience }) as Record<string, string>;
    try {
      const response = await oauth.clientCredentialsGrantRequest(
        server,
        client,
        inBody ? oauth.ClientSecretPost(clientSecret) : basic,
        parameters,
        {
          [oauth.allowInsecureRequests]: true,
          [oauth.customFetch]: (_url, { headers, body }) =>
            this.#post({ method: 'POST', headers, body: body.toString(), signal, fresh: true }),
        },
      );
      return await oauth.processClientCredentialsResponse(server, client, response);
    } catch (error) {
      if (error instanceof CallError) throw error.without([clientSecret, pair]);
      const isUnreadable =
        error instanceof oauth.OperationProcessingError || error instanceof oauth.UnsupportedOperationError;
      if (isUnreadable)
        throw new CallError('token_refused', 'failed', `${this.#name} gave no token: ${error.message}`);
      const fault = signal.aborted
        ? 'did not answer in time'
        : `cannot be reached: ${connectionFault(error)}`;
      throw new CallError('token_unavailable', 'failed', `${this.#name} ${fault}`, { mayPass: true });
    }
  }
}
