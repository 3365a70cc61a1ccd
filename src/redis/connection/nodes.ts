// The way to the one server that holds some keys, whatever the topology.
import type { Socket } from 'node:net';
import { Cluster, Command, type Redis } from 'ioredis';
import type { RedisAddress } from '../../config/redis-url.js';
import type { Settings } from '../../config/settings.js';
import { connectOnce, type Client } from './connect.js';
import { lacksCommand, unavailable } from './faults.js';
import { hostNames } from './tls.js';

/** The keys of one hash slot. */
export interface Slot {
  base: string;
}

export class Nodes {
  readonly #slotNumbers = new Map<string, number>();
  readonly #open = new Set<Redis>();

  constructor(
    private readonly client: Client,
    private readonly address: RedisAddress,
    private readonly settings: Settings,
  ) {}

  /** The main client's connection to the slot's primary. Undefined while it has none. */
  of({ base }: Slot): Redis | undefined {
    const client = this.client;
    if (client.status !== 'ready') return undefined;
    if (!(client instanceof Cluster)) return client;
    if (!this.#slotNumbers.has(base))
      this.#slotNumbers.set(base, new Command('get', [base]).getSlot() as number);
    const name = client.slots[this.#slotNumbers.get(base) as number]?.[0];
    return client.nodes('master').find(({ options }) => `${options.host}:${options.port}` === name);
  }

  /**
   * An object that stays the same for as long as the slot's commands go over one socket, and so to one server.
   * A cluster's client makes a new connection where other clients make a new socket.
   */
  linkOf(slot: Slot): object | undefined {
    const node = this.of(slot);
    return this.client instanceof Cluster ? node : node?.stream;
  }

  /** A further connection to the server that `node` is connected to. It is not made again once it fails. */
  connectBeside(node: Redis | undefined): Redis {
    if (node?.status !== 'ready') throw unavailable('the connection is closed');
    // `_host` is the name that the socket was opened for, which the server's certificate may hold.
    const { remoteAddress: host, remotePort: port, _host: name } = node.stream as Socket & { _host?: string };
    const nodes = host && port ? [{ host, port }] : this.address.nodes;
    const names = [...hostNames(this.address), ...(name ? [name] : [])];
    const redis = connectOnce({ ...this.address, topology: 'single', nodes }, this.settings, names);
    // The commands fail with it.
    redis.on('error', () => undefined).on('end', () => this.#open.delete(redis));
    if (this.address.db) redis.select(this.address.db).catch(() => redis.disconnect());
    this.#open.add(redis);
    return redis;
  }

  close(): void {
    for (const redis of this.#open) redis.disconnect();
  }
}

export async function readInfo(
  client: Client,
  section: string,
): Promise<Record<string, string | undefined>[]> {
  const nodes: Redis[] = client instanceof Cluster ? client.nodes('master') : [client];
  const texts = await Promise.all(nodes.map((node) => node.info(section))).catch((error: unknown) => {
    if (lacksCommand(error)) return [];
    throw error;
  });
  return texts.map((text) => Object.fromEntries(text.split('\r\n').map((line) => line.split(':', 2))));
}
