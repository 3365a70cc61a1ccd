// From what a card says to where calls go.
import { BlockList, isIP } from 'node:net';
import { withoutQuery } from '../support/text.js';
import { httpUrlSchema, isLoopback } from '../support/validate.js';
import { CARD_PATHS } from './quirks.js';

/** One way to call an agent. */
export interface Route {
  url: string;
  binding: 'JSONRPC' | 'HTTP+JSON';
  version: '1.0' | '0.3';
  tenant?: string;
  /** How this differs from what the card says. */
  repair?: string;
}

const PRIVATE = new BlockList();
for (const subnet of [
  '10.0.0.0/8',
  '100.64.0.0/10',
  '127.0.0.0/8',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.168.0.0/16',
  '::1/128',
  'fc00::/7',
  'fe80::/10',
]) {
  const [network = '', bits] = subnet.split('/');
  PRIVATE.addSubnet(network, Number(bits), network.includes(':') ? 'ipv6' : 'ipv4');
}

/** Whether an address means something only inside one network. */
export function isPrivate(url: string): boolean {
  const host = new URL(url).hostname.replace(/^\[|\]$/g, '');
  if (isIP(host)) return PRIVATE.check(host, host.includes(':') ? 'ipv6' : 'ipv4');
  return !host.includes('.') || /\.(local|localhost|localdomain|internal|lan|svc)\.?$/.test(host);
}

/** The path that the agent lives under, going by where its card was found. */
function prefixOf(cardUrl: URL): string {
  const path = cardUrl.pathname.replace(/\/+$/, '');
  const suffix = [/\/\.well-known\/.*/, ...CARD_PATHS, /\/[^/]*\.json$/].find((pattern) =>
    pattern.test(path),
  );
  return suffix ? path.replace(suffix, '') : path;
}

/** A path, kept under the prefix. The card may already name all of the prefix, or its last segments. */
function under(prefix: string, path: string): string {
  for (let kept = 0; kept < prefix.length; kept += 1)
    if (prefix[kept] === '/' && `${path}/`.startsWith(`${prefix.slice(kept)}/`))
      return prefix.slice(0, kept) + path;
  return prefix + path;
}

/** The addresses to try, in order, for one that a card names. */
export function addressesFor(
  given: string | undefined,
  agentUrl: string,
  cardUrl: string,
): Pick<Route, 'url' | 'repair'>[] {
  const home = new URL(agentUrl);
  const prefix = prefixOf(new URL(cardUrl));
  const atHome = (path: string, search: string, cause: string): Pick<Route, 'url' | 'repair'> => ({
    url: home.origin + path + search,
    repair: `${cause}, so calls go to ${home.origin + path}`,
  });
  if (!given) {
    const isCardUrl = withoutQuery(home) === withoutQuery(new URL(cardUrl));
    return [atHome(isCardUrl ? prefix || '/' : home.pathname, '', 'The card names no address')];
  }

  const text = /^(\[[\da-f:]*\]|[\w.-]+):\d+(\/|$)/i.test(given) ? `http://${given}` : given;
  const named = URL.parse(text, `${home.origin}${prefix}/`);
  if (!named || !httpUrlSchema.safeParse(named.href).success) return [];
  const repaired = (cause: string): Pick<Route, 'url' | 'repair'> =>
    atHome(under(prefix, named.pathname), named.search, cause);
  const names = `The card names ${withoutQuery(named)}`;

  if (named.origin === home.origin) {
    if (URL.canParse(text)) return [{ url: named.href }];
    // An agent behind a gateway may or may not know of the prefix.
    const cause = `The card's address ${named.pathname} is relative`;
    const [first, second] = [repaired(cause), atHome(named.pathname, named.search, cause)];
    return first.url === second.url ? [first] : [first, second];
  }
  if (/^(0\.0\.0\.0|\[::\])$/.test(named.hostname)) return [repaired(`${names}, which is a wildcard`)];
  if (home.protocol === 'https:' && named.protocol === 'http:' && named.hostname === home.hostname)
    return [repaired(`${names}, without TLS`)];
  // Whatever listens there on this machine is not the agent.
  if (isLoopback(named.href) && !isLoopback(agentUrl))
    return [repaired(`${names}, which is on the agent's own machine`)];
  return isPrivate(named.href)
    ? [{ url: named.href }, repaired(`${names}, which cannot be reached`)]
    : [{ url: named.href }];
}

export function otherGeneration(route: Route): Route {
  const version = route.version === '1.0' ? '0.3' : '1.0';
  const repair = `The agent does not know the methods of A2A ${route.version}, so it gets those of ${version}`;
  return { ...route, version, repair: [route.repair, repair].filter(Boolean).join('. ') };
}
