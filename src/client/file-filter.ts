// Parsing an answer takes six times its size in memory, and stops the process meanwhile. So the base64 of its files is
// moved to a temporary file as the answer comes in, and the parser gets a short placeholder for each.
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { attachBytes } from '../intake/spooled-parts.js';
import { partsIn } from '../protocol/files.js';
import type { Update } from '../protocol/model.js';
import { Digest, readWhole, type FileBytes } from '../support/file-bytes.js';
import { Spool } from '../support/spool.js';
import { Base64Pieces } from './base64-pieces.js';

/** Inside a JSON string its quotes would be escaped, so this matches only where a value begins. */
const OPENING = /"(?:raw|bytes|fileWithBytes|file_with_bytes)" {0,8}: {0,8}"/g;
const MAX_OPENING_LENGTH = 40;
const CLOSING = /["\r\n]/g;
/** Writing more at a time would be a little faster, but takes much more memory when several files come at once. */
const WRITE_BYTES = 64 << 10;
/** Small files share a temporary file up to this size in all. */
const SHARED_SPOOL_BYTES = 8 << 20;

/** A string that is being read. */
interface OpenString {
  decoder: Base64Pieces;
  digest: Digest;
  /** What is not in the spool. */
  text: string;
  /** Where it begins in the spool, once it is long enough to go there. */
  from?: number;
}

interface SpooledString {
  spool: Spool;
  file: FileBytes;
  /** The string as it was sent, without its quotes. */
  json(): AsyncIterable<Buffer>;
}

async function* decode(json: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const decoder = new Base64Pieces();
  for await (const piece of json) yield decoder.add(piece.toString('latin1')) as Buffer;
  yield decoder.end() as Buffer;
}

/** Filters one HTTP body, be it JSON or a stream of JSON events. Text is handled as Latin-1, which keeps every byte. */
export class FileFilter {
  /** By placeholder. */
  readonly #spooled = new Map<string, SpooledString>();
  #spool = new Spool();
  #open: OpenString | undefined;
  /** The end of what has been passed on, in case an opening lies across two pieces. */
  #tail = '';

  /** Strings that are shorter than `minLength` are left in place. */
  constructor(private readonly minLength: number) {}

  /** Takes the next piece of the body, and resolves to what the parser gets of it. */
  async add(piece: Buffer): Promise<Buffer> {
    const text = this.#tail + piece.toString('latin1');
    let [passed, at, searchFrom] = ['', this.#tail.length, 0];
    while (at < text.length) {
      const pattern = this.#open ? CLOSING : OPENING;
      pattern.lastIndex = searchFrom;
      const match = pattern.exec(text);
      const end = match ? match.index + (this.#open ? 0 : match[0].length) : text.length;
      if (this.#open) {
        passed += await this.#continue(this.#open, text.slice(at, end), match?.[0]);
      } else {
        passed += text.slice(at, end);
        if (!match) break;
        this.#open = { decoder: new Base64Pieces(), digest: new Digest(), text: '' };
      }
      at = searchFrom = end;
    }
    this.#tail = text.slice(Math.max(searchFrom, text.length - MAX_OPENING_LENGTH));
    return Buffer.from(passed, 'latin1');
  }

  /** Resolves to what stands for the string in the body, once the string has ended or is seen to be no file. */
  async #continue(open: OpenString, piece: string, closing: string | undefined): Promise<string> {
    const bytes = open.decoder.add(piece);
    if (bytes) open.digest.add(bytes);
    open.text += piece;
    const goesOn = bytes !== undefined && closing === undefined;
    if (goesOn && open.text.length < WRITE_BYTES) return '';
    if (open.from !== undefined || open.text.length >= this.minLength) await this.#write(open);
    if (goesOn) return '';

    this.#open = undefined;
    if (open.from === undefined) return open.text;
    const [spool, from, to] = [this.#spool, open.from, this.#spool.size];
    const json = (): AsyncIterable<Buffer> => spool.read(from, to);
    const last = bytes && closing === '"' && open.decoder.end();
    if (!last) return (await buffer(json())).toString('latin1');
    // It is base64 itself, so the parser takes it for a small file.
    const placeholder = randomBytes(24).toString('base64');
    spool.retain();
    this.#spooled.set(placeholder, { spool, json, file: open.digest.add(last).end(() => decode(json())) });
    return placeholder;
  }

  /** Leaves the spool to the strings that are in it, unless one is still being written. */
  #leaveSpool(): void {
    if (this.#open?.from !== undefined) return;
    this.#spool.release();
    this.#spool = new Spool();
  }

  async #write(open: OpenString): Promise<void> {
    if (this.#spool.size > SHARED_SPOOL_BYTES) this.#leaveSpool();
    open.from ??= this.#spool.size;
    await this.#spool.append(Buffer.from(open.text, 'latin1'));
    open.text = '';
  }

  /** Replaces the placeholders in an update. A task's files become stored parts, whose bytes intake will find. */
  async resolve(update: Update): Promise<Update> {
    if (this.#spooled.size === 0) return update;
    // A stream may stay open long after this event.
    this.#leaveSpool();
    for (const part of partsIn(update)) {
      const spooled = this.#take(part.raw);
      if (!spooled) continue;
      const release = (): void => spooled.spool.release();
      // A message that is no task's status has no place for files.
      if (update.kind === 'message')
        part.raw = (await readWhole(spooled.file).finally(release)).toString('base64');
      else attachBytes(part, spooled.file, release);
    }
    await this.#putBack(update);
    return update;
  }

  #take(value: unknown): SpooledString | undefined {
    if (typeof value !== 'string') return undefined;
    const spooled = this.#spooled.get(value);
    this.#spooled.delete(value);
    return spooled;
  }

  /** A field of the same name can also be in an agent's data or metadata. */
  async #putBack(holder: object): Promise<void> {
    for (const [name, value] of Object.entries(holder) as [string, unknown][]) {
      if (this.#spooled.size === 0) return;
      if (typeof value === 'object' && value !== null) await this.#putBack(value);
      const spooled = this.#take(value);
      if (!spooled) continue;
      const json = await buffer(spooled.json()).finally(() => spooled.spool.release());
      Object.assign(holder, { [name]: JSON.parse(`"${json.toString('latin1')}"`) as string });
    }
  }

  /** Drops all that `resolve` has not handed on. */
  close(): void {
    for (const { spool } of [...this.#spooled.values(), { spool: this.#spool }]) spool.release();
    this.#spooled.clear();
  }
}
