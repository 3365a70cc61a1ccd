// A link may be a secret, so no error names more of it than its origin.
import { pipeline, Readable, type Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import type { Access } from '../agents/credentials.js';
import type { Opened } from '../client/http-answer.js';
import { everyMebibyte, Transport } from '../client/transport.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { InboxError, type ErrorCode } from '../support/errors.js';
import { Digest, type FileBytes } from '../support/file-bytes.js';
import type { Spool } from '../support/spool.js';
import { truncate } from '../support/text.js';
import { isListed } from '../tasks/link-rules.js';

const MAX_REDIRECTS = 5;
const MAX_HEADER_LENGTH = 200;

const DECODERS = new Map<string, () => Transform>([
  ['gzip', createUnzip],
  ['x-gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
]);

export class LinkError extends InboxError {
  /** The server will not give the file for this link, as when the link has expired. */
  readonly isRefusal: boolean;

  constructor(reason: string, { code = 'file_not_copied' as ErrorCode, isRefusal = false } = {}) {
    super(code, `A linked file could not be copied: ${reason}`);
    this.isRefusal = isRefusal;
  }
}

export interface Link {
  url: string;
  agent: StoredAgent;
  taskId: string;
  access: Access;
  /** That of an earlier copy. */
  etag?: string;
  signal: AbortSignal;
}

export interface Downloaded {
  file: FileBytes;
  mediaType?: string;
  etag?: string;
}

/** The transport sends the agent's credentials to the agent's own origin alone. */
async function open(transport: Transport, { url, agent, etag }: Link): Promise<Opened> {
  const headers = { 'accept-encoding': 'identity', ...(etag && { 'if-none-match': etag }) };
  for (let redirects = 0, at = new URL(url); ; redirects += 1) {
    const response = await transport.open({ url: at.href, headers, followsRedirects: false });
    const { status } = response;
    if (status === 200 || (status === 304 && etag)) return response;
    // Its body is dropped when the download's signal aborts.
    void response.discard().catch(() => undefined);
    const location = [301, 302, 303, 307, 308].includes(status) ? response.header('location') : undefined;
    const next = location === undefined ? null : URL.parse(location, at.href);
    if (!next) {
      const isRefusal = status >= 400 && status < 500 && status !== 408 && status !== 429;
      throw new LinkError(`${at.origin} answered ${status}`, { isRefusal });
    }
    if (!isListed(next.href, agent.fileOrigins)) {
      const origin = truncate(next.origin, MAX_HEADER_LENGTH);
      throw new LinkError(`${at.origin} redirects to ${origin}, which is not in the agent's fileOrigins`);
    }
    if (redirects === MAX_REDIRECTS) throw new LinkError(`${at.origin} redirects too often`);
    at = next;
  }
}

/** A store gives an object that was saved compressed in that form, whatever it is asked for. */
function decoded(response: Opened): AsyncIterable<Buffer> {
  const decoder = DECODERS.get(response.header('content-encoding')?.toLowerCase() ?? '');
  return decoder ? pipeline(Readable.from(response.body), decoder(), () => undefined) : response.body;
}

async function spoolBody(
  response: Opened,
  spool: Spool,
  max: number,
  onProgress: () => void,
): Promise<FileBytes> {
  const tooLarge = (): LinkError =>
    new LinkError(`it is larger than ${max} bytes (INBOX_MAX_RESULT_BYTES)`, { code: 'response_too_large' });
  if (Number(response.header('content-length')) > max) {
    void response.discard().catch(() => undefined);
    throw tooLarge();
  }
  const [digest, noteBytes] = [new Digest(), everyMebibyte(onProgress)];
  for await (const piece of decoded(response)) {
    if (digest.add(piece).size > max) throw tooLarge();
    await spool.append(piece);
    noteBytes(piece.length);
  }
  return digest.end(() => spool.read());
}

function shortHeader(response: Opened, name: string): string | undefined {
  const value = response.header(name);
  return value && value.length <= MAX_HEADER_LENGTH ? value : undefined;
}

/** Downloads a file into `spool`. Undefined if it still has the `etag`. Throws only a `LinkError`. */
export async function download(runtime: Runtime, link: Link, spool: Spool): Promise<Downloaded | undefined> {
  const { agentTimeoutMs, maxResultBytes } = runtime.settings;
  const { agent, taskId, access } = link;
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const timer = setTimeout(abort, agentTimeoutMs);
  const transport = new Transport(runtime, agent, {
    taskId,
    access,
    signal: AbortSignal.any([controller.signal, link.signal]),
  });
  try {
    const response = await open(transport, link);
    if (response.status === 304) return await response.discard().then(() => undefined);
    const file = await spoolBody(response, spool, maxResultBytes, () => timer.refresh());
    return { file, mediaType: shortHeader(response, 'content-type'), etag: shortHeader(response, 'etag') };
  } catch (error) {
    if (error instanceof LinkError) throw error;
    const { origin } = new URL(link.url);
    if (controller.signal.aborted)
      throw new LinkError(`${origin} sent less than 1 MiB in ${agentTimeoutMs} ms (INBOX_AGENT_TIMEOUT_MS)`);
    const { message } = transport.toCallError(error, origin).without(transport.secrets);
    throw new LinkError(message.replace(/(https?:\/\/[^\s/]+)\/\S*/g, '$1'));
  } finally {
    clearTimeout(timer);
    abort();
  }
}
