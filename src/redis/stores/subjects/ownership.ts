// A restored copy of Redis names the same objects as the original, and would delete what the original still needs.
// The data cannot tell the two apart, so the archive keeps a marker: which Redis servers use it, and when they last did.
import { Cluster, type Redis } from 'ioredis';
import { z } from 'zod';
import { TIMINGS } from '../../../scheduling/timings.js';
import type { Archive } from '../../../support/archive.js';
import { lacksMarker } from '../../../support/buckets/bucket.js';
import { fingerprint } from '../../../support/ids.js';
import { isoTime } from '../../../support/text.js';
import type { Database } from '../../connection/database.js';

/** How many objects of each partition are checked for in an archive that has no marker. */
const SAMPLES = 5;

const markerSchema = z.object({ servers: z.array(z.string()), at: z.number() });
type Marker = z.output<typeof markerSchema>;

const CLAIM = 'run "a2a-inbox archive claim"';

export class Ownership {
  /** The servers through which this process has owned the archive. Their successor at the same URL is no copy. */
  readonly #owned = new Set<string>();
  #checked = { epoch: '', until: 0 };
  #checking: Promise<void> | undefined;

  constructor(
    private readonly db: Database,
    private readonly archive: Archive,
  ) {}

  /** Throws `archive_unavailable` unless this inbox may put and delete. */
  async require(): Promise<void> {
    const { epoch, until } = this.#checked;
    if (epoch === this.db.epoch && this.db.now() < until) return;
    await (this.#checking ??= this.#check().finally(() => (this.#checking = undefined)));
  }

  /**
   * Takes the operator's word that this data is the archive's, though it is behind or the marker is gone. Resolves to
   * when it takes effect. An owner that is still running renews the marker before then, and so keeps the archive.
   */
  async claim(): Promise<number> {
    const { epoch } = this.db;
    const [servers, marker] = await Promise.all([this.#servers(), this.#readMarker(epoch)]);
    if (!marker || marker.servers.some((server) => servers.includes(server))) {
      await this.#mark(epoch, servers, !marker);
      return this.db.now();
    }
    await this.#note(epoch, marker.at);
    return marker.at + TIMINGS.archive.markerAbandonedMs;
  }

  async #check(): Promise<void> {
    const db = this.db;
    const { epoch } = db;
    // Redis is read first, since it is written last: a note without a marker then means that the marker has gone.
    const [notedAt, servers] = await Promise.all([
      db.hget(db.registry.meta(), 'archiveMarkedAt'),
      this.#servers(),
    ]);
    const marker = await this.#readMarker(epoch);
    if (!marker) {
      if (!(await this.#mayAdopt(notedAt !== null)))
        this.archive.fail(`${lacksMarker(epoch)}. If it is meant to start empty, ${CLAIM}.`);
      await this.#mark(epoch, servers, true);
    } else if (!marker.servers.some((server) => servers.includes(server))) {
      if (!marker.servers.some((server) => this.#owned.has(server))) this.#requireAbandoned(marker, notedAt);
      await this.#mark(epoch, servers, false);
    } else if (db.now() - marker.at >= TIMINGS.archive.markerRenewMs) {
      // An archive that is full must still allow deletes. The failure is counted, and puts report the same fault.
      await this.#mark(epoch, servers, false).catch(() => undefined);
    } else if (Number(notedAt) < marker.at) {
      await this.#note(epoch, marker.at);
    }
    for (const server of servers) this.#owned.add(server);
    this.#checked = { epoch, until: db.now() + TIMINGS.archive.markerCheckedMs };
  }

  #requireAbandoned({ at }: Marker, notedAt: string | null): void {
    if (at - Number(notedAt) > TIMINGS.archive.markerBehindMs) {
      this.archive.fail(
        `another Redis used it at ${isoTime(at)}, after this one's data was saved, so it is only read. A copy of an inbox needs its own copy of the archive. If this Redis has taken the other's place, ${CLAIM}.`,
      );
    }
    if (this.db.now() - at < TIMINGS.archive.markerAbandonedMs) {
      this.archive.fail(
        `Redis has restarted or is a copy, so it is only read until ${isoTime(at + TIMINGS.archive.markerAbandonedMs)}, in case another Redis still uses it.`,
      );
    }
  }

  /** With no marker, the archive is ours if it has one of our objects, as after an upgrade, or if we never had one. */
  async #mayAdopt(wasMarked: boolean): Promise<boolean> {
    let hasObjects = false;
    for (const keys of this.db.partitions) {
      const names = await this.db.use((redis) =>
        redis.zrangebyscore(keys.objects(), '+inf', '+inf', 'LIMIT', 0, SAMPLES),
      );
      hasObjects ||= names.length > 0;
      for (const name of names) if (await this.archive.has(name)) return true;
    }
    return !hasObjects && !wasMarked;
  }

  /** A name for each primary that no copy of its data shares: the id of this run or, without `INFO`, its address. */
  async #servers(): Promise<string[]> {
    // A copy of the data folder has its own archive, so a restart need not wait to see if it is one.
    if (this.archive.settings.isArchiveEmbedded) return ['embedded'];
    const { client } = this.db.connection;
    const nodes: Redis[] = client instanceof Cluster ? client.nodes('master') : [client];
    const runs = (await this.db.info('server')).flatMap((fields) => fields.run_id ?? []);
    const addresses = nodes.map(({ options: to }) => [to.host, to.port, to.path, to.name, to.sentinels]);
    return (runs.length > 0 ? runs : addresses).map((server) =>
      fingerprint([server, nodes[0]?.options.db, this.db.registry.base]),
    );
  }

  /** One that cannot be read counts as missing, so that it is written again. */
  async #readMarker(epoch: string): Promise<Marker | undefined> {
    const text = await this.archive.getMarker(epoch);
    try {
      return markerSchema.parse(JSON.parse(text ?? ''));
    } catch {
      return undefined;
    }
  }

  async #mark(epoch: string, servers: string[], isNew: boolean): Promise<void> {
    const marker: Marker = { servers, at: Math.round(this.db.now()) };
    await this.archive.putMarker(epoch, JSON.stringify(marker), isNew);
    await this.#note(epoch, marker.at);
  }

  async #note(epoch: string, at: number): Promise<void> {
    const meta = this.db.registry.meta();
    await this.db.writeEvenIfFull(
      this.db.registry,
      [['HSET', meta, 'archiveMarkedAt', at]],
      [[meta, 'epoch', epoch]],
    );
  }
}
