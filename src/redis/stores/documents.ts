import { LRUCache } from 'lru-cache';
import { TIMINGS } from '../../scheduling/timings.js';
import { parseStored } from '../../support/objects.js';
import { decodeCursor, encodeCursor, limitOf, type Page, type PageOptions } from '../../support/paging.js';
import type { Database, Write } from '../connection/database.js';
import type { Command } from '../connection/scripts.js';
import { entrySchema, idInEntry, newestEntries } from './indexes.js';

/** What replaces a document, and what else is written and guarded with it. `next: undefined` deletes it. */
export interface Edit<Doc> extends Partial<Write> {
  next: Doc | undefined;
}

const MAX_CACHED = 20_000;

/** JSON documents in one hash of the registry, changed by compare-and-set. */
export class Documents<Doc> {
  #cache: LRUCache<string, { reading: Promise<Doc | undefined>; doc?: Doc }> | undefined;

  /** `bookkeeping` gives the writes that keep indexes in step with a change. */
  constructor(
    protected readonly db: Database,
    private readonly hash: string,
    private readonly bookkeeping: (
      id: string,
      before: Doc | undefined,
      after: Doc | undefined,
    ) => Command[] = () => [],
  ) {}

  async get(id: string): Promise<Doc | undefined> {
    return parseStored(await this.db.hget(this.hash, id));
  }

  async getMany(ids: string[]): Promise<Doc[]> {
    const stored = ids.length > 0 ? await this.db.use((redis) => redis.hmget(this.hash, ...ids)) : [];
    return stored.filter((json) => json !== null).map((json) => JSON.parse(json) as Doc);
  }

  async all(): Promise<Doc[]> {
    return (await this.db.use((redis) => redis.hvals(this.hash))).map((json) => JSON.parse(json) as Doc);
  }

  /** Every id, some perhaps twice, without holding them all at once. */
  async *ids(): AsyncGenerator<string> {
    for await (const page of this.db.scan('hscan', this.hash)) yield* page;
  }

  /** Lets another document's write change this one too, if it is still `read`. */
  replacing(id: string, read: Doc | undefined, next: Doc): Write {
    return {
      guards: [[this.hash, id, read === undefined ? null : JSON.stringify(read)]],
      commands: [['HSET', this.hash, id, JSON.stringify(next)]],
    };
  }

  /** Lets another write add a document too, if there is none with its id. */
  adding(id: string, doc: Doc): Write {
    return { guards: [[this.hash, id, null]], commands: this.#commands(id, undefined, doc) };
  }

  /** Lets another write delete a document too, if it is still `read`. */
  deleting(id: string, read: Doc): Write {
    return { guards: [[this.hash, id, JSON.stringify(read)]], commands: this.#commands(id, read, undefined) };
  }

  #commands(id: string, current: Doc | undefined, next: Doc | undefined, others: Command[] = []): Command[] {
    const own = next === undefined ? ['HDEL', this.hash, id] : ['HSET', this.hash, id, JSON.stringify(next)];
    return [own, ...this.bookkeeping(id, current, next), ...others, ['PUBLISH', this.hash, id]];
  }

  /** The documents that an index lists, newest first. */
  protected async page(index: string, options: PageOptions): Promise<Page<Doc>> {
    const limit = limitOf(options);
    const before = decodeCursor(entrySchema, options.cursor);
    const entries = await newestEntries(this.db, [index], before, limit + 1);
    const items = await this.getMany(entries.slice(0, limit).map(idInEntry));
    return { items, nextCursor: entries.length > limit ? encodeCursor(entries[limit - 1]) : null };
  }

  /** What `cached` would give, if it needs no round trip to Redis. */
  peek(id: string): Doc | undefined {
    return this.#cache?.get(id)?.doc;
  }

  /** Like `get`, for hot paths. A change shows at once as a rule, and within two seconds at worst. */
  cached(id: string): Promise<Doc | undefined> {
    if (!this.#cache) {
      this.#cache = new LRUCache({ max: MAX_CACHED, ttl: TIMINGS.redis.cacheMs, ttlResolution: 0 });
      this.onChange((changed) => this.#cache?.delete(changed));
    }
    const cache = this.#cache;
    const hit = cache.get(id);
    if (hit) return hit.reading;

    const entry = { reading: this.get(id), doc: undefined as Doc | undefined };
    cache.set(id, entry);
    // A miss is not kept: made-up ids would fill the cache.
    const forget = (): void => void cache.delete(id);
    entry.reading.then((found) => (found ? (entry.doc = found) : forget()), forget);
    return entry.reading;
  }

  /** Like `cached`, but reads anew. */
  reload(id: string): Promise<Doc | undefined> {
    this.#cache?.delete(id);
    return this.cached(id);
  }

  /** Returns the function that stops listening. */
  onChange(listener: (id: string) => void): () => void {
    return this.db.signals.on(this.hash, listener);
  }

  /**
   * Applies `edit` to the current document, again if another writer came first.
   * An edit that returns nothing leaves it as it is. Resolves to what is stored afterwards.
   */
  async update(
    id: string,
    edit: (current: Doc | undefined) => Edit<Doc> | undefined | Promise<Edit<Doc> | undefined>,
  ): Promise<Doc | undefined> {
    for (;;) {
      const json = await this.db.hget(this.hash, id);
      const current = parseStored<Doc>(json);
      const change = await edit(current);
      if (!change) return current;

      const { next, guards = [], commands } = change;
      const writes = this.#commands(id, current, next, commands);
      if (await this.db.write(this.db.registry, writes, [[this.hash, id, json], ...guards])) {
        this.db.signals.emit(this.hash, id);
        return parseStored(JSON.stringify(next));
      }
    }
  }

  /** Resolves to what was deleted. */
  async delete(id: string): Promise<Doc | undefined> {
    let deleted: Doc | undefined;
    await this.update(id, (current) => (deleted = current) && { next: undefined });
    return deleted;
  }
}
