import type { Dispatcher } from 'undici';

export interface OutboundRequest {
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  signal: AbortSignal;
  /** Uses a new connection. A kept-alive one may have just been closed, and its reset would prove nothing. */
  fresh?: boolean;
  /** Called before the first byte is written. Until then, the request provably has not left. */
  onLeaving?: () => void;
  /** The longest silence before the headers or within the body. By default only `signal` ends the wait. */
  silenceMs?: number;
}

export interface OutboundResponse {
  status: number;
  header(name: string): string | undefined;
  body: AsyncIterable<Buffer>;
  /** Drops the body. */
  discard(): Promise<void>;
}

type Proxy = { url: string; except?: string } | undefined;

const noteLeaving: Dispatcher.DispatcherComposeInterceptor = (dispatch) => (options, handler) => {
  const start = handler.onRequestStart?.bind(handler);
  handler.onRequestStart = (controller, context) => {
    (options as { opaque?: () => void }).opaque?.();
    start?.(controller, context);
  };
  return dispatch(options, handler);
};

async function createPools(proxy: Proxy): Promise<Record<'kept' | 'fresh', Dispatcher>> {
  const { Agent, EnvHttpProxyAgent } = await import('undici');
  const create = (pipelining: number): Dispatcher => {
    // By default each of a host's addresses but the last gets 250 ms, too little for a distant agent.
    const options = { pipelining, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: 2000 };
    const via = proxy && {
      httpProxy: proxy.url,
      httpsProxy: proxy.url,
      noProxy: proxy.except ?? '',
      proxyTunnel: false,
    };
    return (via ? new EnvHttpProxyAgent({ ...options, ...via }) : new Agent(options)).compose(noteLeaving);
  };
  return { kept: create(1), fresh: create(0) };
}

/** Makes every HTTP request that leaves the inbox. It follows no redirect. */
export class Outbound {
  #pools: ReturnType<typeof createPools> | undefined;

  constructor(private readonly proxy: Proxy) {}

  async request(
    url: URL,
    { method = 'GET', headers, body, signal, fresh, onLeaving, silenceMs = 0 }: OutboundRequest,
  ): Promise<OutboundResponse> {
    const pools = await (this.#pools ??= createPools(this.proxy));
    const response = await pools[fresh ? 'fresh' : 'kept'].request({
      origin: url.origin,
      path: url.pathname + url.search,
      method,
      headers: { 'user-agent': 'a2a-inbox', ...headers },
      body,
      signal,
      // undici's proxy agent ignores `pipelining: 0` for http:// targets, so each request asks for it too.
      reset: fresh,
      headersTimeout: silenceMs,
      bodyTimeout: silenceMs,
      opaque: () => signal.aborted || onLeaving?.(),
    });
    return {
      status: response.statusCode,
      header: (name) => response.headers[name]?.toString(),
      body: response.body,
      discard: () => response.body.dump(),
    };
  }

  async close(): Promise<void> {
    await Promise.all(Object.values((await this.#pools) ?? {}).map((pool) => pool.destroy()));
  }
}

/** Undefined if the body is larger than `maxBytes`. `take` gives what is kept of each piece. */
export async function readUpTo(
  response: OutboundResponse,
  maxBytes: number,
  take?: (piece: Buffer) => Buffer | Promise<Buffer>,
): Promise<Buffer | undefined> {
  // A body that says so is refused at its first chunk. Leaving the loop closes its connection.
  const isTooLarge = Number(response.header('content-length')) > maxBytes;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response.body) {
    size += chunk.length;
    if (isTooLarge || size > maxBytes) return undefined;
    chunks.push(take ? await take(chunk) : chunk);
  }
  return Buffer.concat(chunks);
}

/** `Retry-After` is a number of seconds or a date. More than a timer can wait, about 24 days, counts as that much. */
export function retryAfterMs(header: string | undefined): number | undefined {
  const ms = /^\s*[\d.]+\s*$/.test(header ?? '')
    ? Number(header) * 1000
    : Date.parse(header ?? '') - Date.now();
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(0, Math.ceil(ms)), 2 ** 31 - 1);
}
