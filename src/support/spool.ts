import { randomUUID } from 'node:crypto';
import { open, unlink, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Larger pieces outlive the quick garbage collections, and pile up when several files are read at once. */
const PIECE_BYTES = 96 << 10;

const close = (file: FileHandle | undefined): void => void file?.close().catch(() => undefined);

/** Closes the file of a spool that was dropped without a release, as with an answer that is refused. */
const dropped = new FinalizationRegistry(close);

/** The file loses its name at once, so that no crash can leave it behind. */
async function openNameless(): Promise<FileHandle> {
  const path = join(tmpdir(), `a2a-inbox-${randomUUID()}`);
  const file = await open(path, 'wx+', 0o600);
  await unlink(path);
  return file;
}

/** Bytes on their way, in a temporary file. What a full or read-only disk does not take stays in memory. */
export class Spool {
  size = 0;
  #file: FileHandle | undefined;
  #fileBytes = 0;
  #rest: Buffer[] = [];
  #users = 1;

  /** Wait for one call before making the next. */
  async append(bytes: Buffer): Promise<void> {
    this.size += bytes.length;
    try {
      if (this.#rest.length === 0) {
        if (!this.#file) dropped.register(this, (this.#file = await openNameless()));
        await this.#file.appendFile(bytes);
        this.#fileBytes = this.size;
        return;
      }
    } catch {
      // Memory takes these bytes, and all later ones.
    }
    this.#rest.push(bytes);
  }

  async *read(from = 0, to = this.size): AsyncGenerator<Buffer> {
    if (this.#users === 0) throw new Error('its temporary file has been closed');
    const [file, rest, endInFile] = [this.#file as FileHandle, this.#rest, Math.min(to, this.#fileBytes)];
    for (let at = from; at < endInFile;) {
      const piece = Buffer.allocUnsafe(Math.min(PIECE_BYTES, endInFile - at));
      const { bytesRead } = await file.read(piece, 0, piece.length, at);
      if (bytesRead === 0) throw new Error('its temporary file has been cut short');
      at += bytesRead;
      yield piece.subarray(0, bytesRead);
    }
    let at = this.#fileBytes;
    for (const piece of rest) {
      if (at < to && at + piece.length > from) yield piece.subarray(Math.max(from - at, 0), to - at);
      at += piece.length;
    }
  }

  /** Keeps the bytes until `release` has been called once more. */
  retain(): void {
    this.#users += 1;
  }

  release(): void {
    if ((this.#users -= 1) > 0) return;
    this.#rest = [];
    close(this.#file);
  }
}
