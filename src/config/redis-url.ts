export interface RedisNode {
  host: string;
  port: number;
}

export interface RedisAddress {
  topology: 'single' | 'cluster' | 'sentinel';
  /** The server, some nodes of the cluster, or the sentinels. Empty with `socket`. */
  nodes: RedisNode[];
  socket?: string;
  tls: boolean;
  username?: string;
  password?: string;
  db?: number;
  masterName?: string;
}

export const REDIS_URL_FORMS =
  'redis://[user:password@]host[:port][/db], redis+cluster://host:port,host:port, ' +
  'redis+sentinel://host:port,host:port/master-name (rediss in place of redis for TLS), or unix:///path';

const URL_PARTS = /^redis(s?)(?:\+(cluster|sentinel))?:\/\/(?:([^:]*)(?::(.*))?@)?([^/@?]+)(\/[^?@]*)?$/i;
const NODE = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;

/** People paste passwords both encoded and as they are. */
function decoded(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    // It has a "%" of its own, so it was not encoded.
    return text;
  }
}

/** Undefined if the URL has none of the allowed forms. */
export function parseRedisUrl(url: string): RedisAddress | undefined {
  if (url.startsWith('unix:///')) return { topology: 'single', nodes: [], socket: url.slice(7), tls: false };
  const match = URL_PARTS.exec(url);
  if (!match) return undefined;
  const [, secure, kind = 'single', username, password, hosts = '', path = ''] = match;
  const topology = kind.toLowerCase() as RedisAddress['topology'];

  const nodes: RedisNode[] = [];
  for (const node of hosts.split(',')) {
    const [, ipv6, name = ipv6, port = topology === 'sentinel' ? '26379' : '6379'] =
      NODE.exec(node.trim()) ?? [];
    if (name === undefined || Number(port) < 1 || Number(port) > 65_535) return undefined;
    nodes.push({ host: name, port: Number(port) });
  }

  const segments = path.split('/').filter(Boolean);
  const masterName = topology === 'sentinel' ? segments.shift() : undefined;
  const db = segments.join('/') || '0';
  if (!/^\d+$/.test(db) || (topology === 'cluster' && db !== '0')) return undefined;
  if (topology === 'sentinel' ? masterName === undefined : topology === 'single' && nodes.length > 1)
    return undefined;
  return {
    topology,
    nodes,
    tls: secure !== '',
    username: decoded(username),
    password: decoded(password),
    db: Number(db),
    masterName,
  };
}
