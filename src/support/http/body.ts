import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import { InboxError, type ErrorCode } from '../errors.js';

export interface Body {
  /** As it came over the wire. */
  sent: Buffer;
  /** After decompression. */
  bytes: Buffer;
  /** The application's own parser read it first, so these may not be the bytes that were sent. */
  isRebuilt: boolean;
}

/** A request of Node's, or a web `Request` in that form. `body` is what a parser has made of it. */
export type Incoming = Readable & { headers: IncomingHttpHeaders; body?: unknown };

export const PARSER_ADVICE =
  'A body parser, such as express.json(), read the body before the inbox did. Mount the inbox before it.';

/** All the bodies that a process holds at once. Each is copied a few times on its way to Redis. */
const MIN_BUDGET_BYTES = 48 << 20;
/** Bodies up to this size are always let in, so that large ones cannot crowd out ordinary pushes. */
const SMALL_BYTES = 64 << 10;

const DECODERS = new Map([
  ['gzip', promisify(unzip)],
  ['x-gzip', promisify(unzip)],
  ['deflate', promisify(unzip)],
  ['br', promisify(brotliDecompress)],
]);

/** A body that the host application's own parser has already read. */
function alreadyRead(body: unknown): Buffer {
  if (Buffer.isBuffer(body)) return body;
  return Buffer.from(typeof body === 'string' ? body : (JSON.stringify(body) ?? ''));
}

/** A small body has mostly come with its headers, and need not be streamed. */
function alreadyBuffered(request: Incoming): Buffer | undefined {
  const { readableLength, readableObjectMode, headers } = request;
  if (readableObjectMode || readableLength === 0 || readableLength !== Number(headers['content-length']))
    return undefined;
  const bytes = request.read() as Buffer;
  // Lets the stream end, which the host application may be waiting for.
  request.resume();
  return bytes;
}

/** Reads request bodies within a limit for each and a budget for all. */
export class BodyReader {
  #usedBytes = 0;
  #lastDecode: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly limit: number,
    private readonly unreadable: ErrorCode,
  ) {}

  /** The body counts against the budget until `use` is done with it. */
  async read<T>(request: Incoming, use: (body: Body) => T | Promise<T>): Promise<T> {
    let reserved = 0;
    const reserve = (bytes: number, bodySize: number): InboxError | undefined => {
      reserved += bytes;
      this.#usedBytes += bytes;
      if (bodySize > this.limit) return this.#tooLarge();
      if (bodySize <= SMALL_BYTES || this.#usedBytes <= Math.max(MIN_BUDGET_BYTES, 2 * this.limit))
        return undefined;
      return new InboxError('overloaded', 'Too many large bodies are being received at once');
    };
    try {
      if (Number(request.headers['content-length']) > this.limit) throw this.#tooLarge();
      const parsedBefore = request.readableEnded;
      if (parsedBefore && request.body === undefined)
        throw new InboxError(this.unreadable, `body: is gone. ${PARSER_ADVICE}`);
      const whole = parsedBefore ? alreadyRead(request.body) : alreadyBuffered(request);
      const sent = whole ?? (await this.#collect(request, reserve));
      const encoding = parsedBefore ? undefined : encodingOf(request, sent);
      const bytes = encoding === undefined ? sent : await this.#decode(sent, encoding);
      const refusal = whole || bytes !== sent ? reserve(bytes.length, bytes.length) : undefined;
      if (refusal) throw refusal;
      return await use({ sent, bytes, isRebuilt: parsedBefore && !Buffer.isBuffer(request.body) });
    } finally {
      this.#usedBytes -= reserved;
    }
  }

  #tooLarge(): InboxError {
    return new InboxError(
      'too_large',
      `body: is larger than the limit of ${this.limit} bytes (INBOX_MAX_BODY_BYTES)`,
    );
  }

  #collect(
    request: Incoming,
    reserve: (bytes: number, size: number) => InboxError | undefined,
  ): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      let chunks: Buffer[] = [];
      let size = 0;
      const onData = (chunk: Buffer): void => {
        size += chunk.length;
        chunks.push(chunk);
        const refusal = reserve(chunk.length, size);
        if (!refusal) return;
        // The rest is read and dropped, so that the sender gets to see our answer.
        request.off('data', onData);
        chunks = [];
        reject(refusal);
      };
      const onClose = (): void => {
        if (!request.readableEnded)
          reject(new InboxError(this.unreadable, 'body: ended before it was complete'));
      };
      if (request.destroyed) onClose();
      request.on('data', onData).on('close', onClose).on('error', onClose);
      request.on('end', () => resolve(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks)));
    });
  }

  async #decode(sent: Buffer, encoding: string): Promise<Buffer> {
    const decoder = DECODERS.get(encoding);
    if (!decoder) throw new InboxError(this.unreadable, 'Content-Encoding: must be gzip, deflate or br');
    // One at a time: each may swell to the limit before it is refused.
    const decoded = this.#lastDecode.then(() => decoder(sent, { maxOutputLength: this.limit }));
    this.#lastDecode = decoded.then(
      () => undefined,
      () => undefined,
    );
    try {
      return await decoded;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw this.#tooLarge();
      throw new InboxError(this.unreadable, `body: is not valid ${encoding}`);
    }
  }
}

function encodingOf(request: Incoming, sent: Buffer): string | undefined {
  if (sent[0] === 0x1f && sent[1] === 0x8b) return 'gzip';
  const named = request.headers['content-encoding']?.trim().toLowerCase();
  // Some senders put their character set here.
  return !named || /^(identity|utf-?8)$/.test(named) ? undefined : named;
}
