// A task's stored files, by the SHA-256 of their bytes. Each has an entry of its size and its object in the archive, or of
// its size alone while its bytes are in Redis. Files stay until their task is removed, since old events name them too.
import { TIMINGS } from '../../../scheduling/timings.js';
import { uploadMsFor, type Archive } from '../../../support/archive.js';
import { InboxError } from '../../../support/errors.js';
import type { FileBytes } from '../../../support/file-bytes.js';
import type { Database } from '../../connection/database.js';
import { Args, type Command } from '../../connection/scripts.js';
import type { ArchivedPacks } from './archived.js';

export interface StoredFile {
  sha256: string;
  size: number;
  /** Empty while its bytes are in Redis. */
  object: string;
}

function toFile(sha256: string, entry: string): StoredFile {
  const [size, object = ''] = entry.split(' ');
  return { sha256, size: Number(size), object };
}

const entryOf = (file: StoredFile | undefined): string => (file ? `${file.size} ${file.object}` : '');

export class FileStore {
  constructor(
    private readonly db: Database,
    private readonly archive: Archive,
    private readonly archived: ArchivedPacks,
  ) {}

  async find(subject: string, sha256: string): Promise<StoredFile | undefined> {
    const entry = await this.db.hget(this.db.partitionFor(subject).files(subject), sha256);
    return entry === null ? undefined : toFile(sha256, entry);
  }

  async all(subject: string): Promise<StoredFile[]> {
    const entries = await this.db.use((redis) => redis.hgetall(this.db.partitionFor(subject).files(subject)));
    return Object.entries(entries).map(([sha256, entry]) => toFile(sha256, entry));
  }

  #attach(
    subject: string,
    { sha256, size, object }: StoredFile,
    { replaces, dueAt = 0 }: { replaces?: StoredFile; dueAt?: number },
    ...bytes: Buffer[]
  ): Promise<'kept' | 'unwanted' | 'late'> {
    const retainedFrom = this.db.now() + TIMINGS.files.unrecordedMs;
    const args = new Args(subject, sha256, size, entryOf(replaces), object, dueAt, retainedFrom);
    return this.db.script('file', this.db.partitionFor(subject), args, ...bytes);
  }

  /** `replaces` is what `find` gave. If that has changed, or the task has been erased, the new object is deleted again. */
  async putInArchive(subject: string, file: FileBytes, replaces: StoredFile | undefined): Promise<void> {
    const keys = this.db.partitionFor(subject);
    const { name, dueAt } = await this.archived.listNewObject(keys, uploadMsFor(file.size));
    await this.archive.putFile(name, file);
    const outcome = await this.#attach(subject, { ...file, object: name }, { replaces, dueAt });
    if (outcome === 'late') this.archive.fail('it took too long to write a file');
    // If this fails, a worker deletes the object.
    if (outcome === 'unwanted') await this.archived.delete(keys, name).catch(() => undefined);
  }

  async putInRedis(subject: string, sha256: string, bytes: Buffer, replaces?: StoredFile): Promise<void> {
    await this.#attach(subject, { sha256, size: bytes.length, object: '' }, { replaces }, bytes);
  }

  /** Null if the file is not in Redis. */
  bytesInRedis(subject: string, sha256: string): Promise<Buffer | null> {
    return this.db.use((redis) => redis.hgetBuffer(this.db.partitionFor(subject).fileBytes(subject), sha256));
  }

  async *read(subject: string, sha256: string): AsyncGenerator<Buffer> {
    // Redis is asked first, since a file only ever moves from there to the archive.
    const bytes = await this.bytesInRedis(subject, sha256);
    if (bytes) return yield bytes;
    const file = await this.find(subject, sha256);
    if (!file) throw new InboxError('not_found', 'The file has been removed with its task');
    yield* this.archive.readFile(file.object, sha256);
  }

  /** Reads all of an archived file. False too if the archive cannot say. */
  async isDamaged({ object, sha256 }: StoredFile): Promise<boolean> {
    try {
      if (object !== '') for await (const _piece of this.archive.readFile(object, sha256));
      return false;
    } catch (error) {
      return (error as InboxError).code === 'archive_damaged';
    }
  }

  /** Drops a file whose news will never be applied, unless its task has a record by now. */
  async dropUnrecorded(subject: string, sha256: string): Promise<void> {
    const keys = this.db.partitionFor(subject);
    const file = await this.find(subject, sha256);
    if (!file) return;
    const commands: Command[] = [
      ['HDEL', keys.files(subject), sha256],
      ['HDEL', keys.fileBytes(subject), sha256],
      ['HINCRBY', keys.counters(), `bytes ${file.object ? 'archived' : 'live'}`, -file.size || 0],
    ];
    if (file.object) commands.push(['ZADD', keys.objects(), 0, file.object], ['PUBLISH', keys.objects(), 0]);
    await this.db.write(keys, commands, [
      [keys.head(subject), 'head', null],
      [keys.files(subject), sha256, entryOf(file)],
    ]);
  }
}
