import { createHash } from 'node:crypto';

/** A file's content, which can be read more than once and need not be in memory. */
export interface FileBytes {
  size: number;
  /** In hex. */
  sha256: string;
  /** In base64, as S3 wants it. */
  md5: string;
  /** The first few bytes. */
  start: Buffer;
  read(): AsyncIterable<Buffer>;
}

const START_BYTES = 6;

/** Measures a file as it passes. */
export class Digest {
  size = 0;
  #start = Buffer.alloc(0);
  readonly #sha256 = createHash('sha256');
  readonly #md5 = createHash('md5');

  add(piece: Buffer): this {
    if (this.size < START_BYTES)
      this.#start = Buffer.concat([this.#start, piece], Math.min(START_BYTES, this.size + piece.length));
    this.size += piece.length;
    this.#sha256.update(piece);
    this.#md5.update(piece);
    return this;
  }

  /** `read` must give the bytes that were added. */
  end(read: FileBytes['read']): FileBytes {
    const [sha256, md5] = [this.#sha256.digest('hex'), this.#md5.digest('base64')];
    return { size: this.size, sha256, md5, start: this.#start, read };
  }
}

export function fileBytesOf(bytes: Buffer): FileBytes {
  return new Digest().add(bytes).end(async function* () {
    yield bytes;
  });
}

export async function readWhole(file: FileBytes): Promise<Buffer> {
  const pieces: Buffer[] = [];
  for await (const piece of file.read()) pieces.push(piece);
  return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
}
