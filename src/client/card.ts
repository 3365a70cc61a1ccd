import { tidy } from '../protocol/fields.js';
import { TIMINGS } from '../scheduling/timings.js';
import { groupBy, isObject } from '../support/objects.js';
import { withoutQuery } from '../support/text.js';
import { statusError } from './answers.js';
import { CallError } from './errors.js';
import type { Transport } from './transport.js';
import { jsonOf, type HttpAnswer } from './http-answer.js';
import { frameworkOf, type Framework } from './quirks.js';
import { addressesFor, type Route } from './routes.js';

/** What we use of an agent's card. A flaw in any other field refuses nothing. */
export interface Card {
  name?: string;
  /** In the order in which they are tried. */
  routes: Route[];
  push: boolean;
  streaming: boolean;
  requiredExtensions: string[];
  /** The framework that made the card, if it is one whose conventions we need. */
  framework?: Framework;
  /** It was served by Express, so the agent may run on the JavaScript SDK. */
  isFromExpress: boolean;
  /** Each entry is one way to be let in: the schemes that it needs, each with the header that would carry it. */
  security: { scheme: string; header?: string }[][];
}

export interface FoundCard {
  card: Card;
  url: string;
  etag?: string;
  freshMs: number;
}

type Fields = Record<string, unknown>;

const fieldsOf = (value: unknown): Fields => (isObject(value) ? (tidy(value) as Fields) : {});
const listOf = (value: unknown): Fields[] => (Array.isArray(value) ? value.map(fieldsOf) : []);
const textIn = (value: unknown): string | undefined =>
  (typeof value === 'string' && value.trim()) || undefined;

const invalidCard = (message: string): CallError => new CallError('invalid_card', 'failed', message);

function bindingIn(given = 'JSONRPC'): Route['binding'] | undefined {
  const name = given.toUpperCase().replace(/[^A-Z]/g, '');
  return name === 'JSONRPC' ? 'JSONRPC' : /^(HTTPJSON|REST)$/.test(name) ? 'HTTP+JSON' : undefined;
}

interface Interface {
  url?: string;
  binding?: string;
  version: string;
  tenant?: string;
}

/** Those of a version that we speak exactly come first. */
function interfacesIn(card: Fields): Interface[] {
  const current = listOf(card.supportedInterfaces);
  const old = [{ url: card.url, transport: card.preferredTransport }, ...listOf(card.additionalInterfaces)];
  const isOtherVersion = ({ version }: Interface): number => Number(!/^v?(1\.0|0\.3)(\.|$)/.test(version));
  return (current.length > 0 ? current : (old as Fields[]))
    .map((each) => ({
      url: textIn(each.url),
      binding: textIn(each.protocolBinding ?? each.transport),
      // A card in the old shape speaks 0.3, whatever number it names.
      version: current.length === 0 ? '0.3' : (textIn(each.protocolVersion ?? card.protocolVersion) ?? '1.0'),
      tenant: textIn(each.tenant),
    }))
    .sort((a, b) => isOtherVersion(a) - isOtherVersion(b));
}

function routesIn(interfaces: Interface[], agentUrl: string, cardUrl: string): Route[] {
  const routes = interfaces.flatMap((each): Route[] => {
    const binding = bindingIn(each.binding);
    if (!binding) return [];
    const version = /^v?0/.test(each.version) ? '0.3' : '1.0';
    const addresses = addressesFor(each.url, agentUrl, cardUrl);
    return addresses.map((address) => ({ ...address, binding, version, tenant: each.tenant }));
  });
  return [...groupBy(routes, ({ url, binding, version }) => `${url} ${binding} ${version}`).values()].map(
    ([route]) => route as Route,
  );
}

function securityIn(card: Fields): Card['security'] {
  const schemes = isObject(card.securitySchemes) ? card.securitySchemes : {};
  const headerOf = (name: string): string | undefined => {
    const scheme = fieldsOf(schemes[name]);
    const key = scheme.type === 'apiKey' ? scheme : fieldsOf(scheme.apiKeySecurityScheme);
    if (key.name !== undefined)
      return (key.in ?? key.location) === 'header' ? textIn(key.name)?.toLowerCase() : undefined;
    return scheme.type === 'mutualTLS' || scheme.mtlsSecurityScheme ? undefined : 'authorization';
  };
  const ways: unknown = card.securityRequirements ?? card.security;
  return (Array.isArray(ways) ? ways : []).filter(isObject).map((way) =>
    Object.keys(isObject(way.schemes) ? way.schemes : way).map((scheme) => ({
      scheme,
      header: headerOf(scheme),
    })),
  );
}

function freshMsOf(answer: HttpAnswer): number {
  const directives = answer.header('cache-control') ?? '';
  if (/no-cache|no-store/i.test(directives)) return 0;
  const seconds = /(?:^|[,\s])max-age="?(\d+)/i.exec(directives)?.[1];
  return seconds === undefined
    ? TIMINGS.agents.cardFreshMs
    : Math.min(Number(seconds) * 1000, TIMINGS.agents.cardMaxFreshMs);
}

/** Undefined if the answer is no card at all, such as a web page or a health check. */
function toCard(answer: HttpAnswer, agentUrl: string, url: string): FoundCard | undefined {
  const fields = fieldsOf(jsonOf(answer));
  const isCard =
    ['supportedInterfaces', 'capabilities', 'skills', 'protocolVersion'].some((name) => name in fields) ||
    ('name' in fields && 'url' in fields);
  if (!isCard) return undefined;
  const interfaces = interfacesIn(fields);
  const routes = routesIn(interfaces, agentUrl, url);
  if (routes.length === 0) {
    const flaw = interfaces.every(({ binding = '' }) => /grpc/i.test(binding))
      ? "offers only gRPC, which the inbox does not speak. Ask the agent's owner for a JSON-RPC or HTTP+JSON interface"
      : 'names no JSONRPC or HTTP+JSON interface with an http(s) URL';
    throw invalidCard(`The agent card at ${answer.from} ${flaw}. If the agent has one, set endpoint.`);
  }
  const capabilities = fieldsOf(fields.capabilities);
  const extensions = listOf(capabilities.extensions);
  const card = {
    name: textIn(fields.name),
    routes,
    push: capabilities.pushNotifications === true,
    streaming: capabilities.streaming === true,
    requiredExtensions: extensions.flatMap(({ required, uri }) => (required === true && textIn(uri)) || []),
    framework: frameworkOf(
      listOf(fields.skills),
      extensions.flatMap(({ uri }) => textIn(uri) ?? []),
    ),
    isFromExpress: answer.header('x-powered-by') === 'Express',
    security: securityIn(fields),
  };
  return { card, url, etag: answer.header('etag'), freshMs: freshMsOf(answer) };
}

async function ask(transport: Transport, url: string, etag?: string): Promise<HttpAnswer> {
  const headers = {
    'A2A-Version': '1.0',
    accept: 'application/json',
    ...(etag && { 'if-none-match': etag }),
  };
  return transport.read(await transport.open({ url, headers }), transport.limit('body'));
}

/** A2A 0.2 had another file name. */
const wellKnown = (base: string): string[] =>
  ['agent-card', 'agent'].map((name) => `${base}/.well-known/${name}.json`);

async function search(
  transport: Transport,
  agentUrl: string,
  known: FoundCard | undefined,
): Promise<FoundCard> {
  if (known) {
    const answer = await ask(transport, known.url, known.etag);
    if (answer.status === 304)
      return { ...known, freshMs: answer.header('cache-control') ? freshMsOf(answer) : known.freshMs };
    const found = answer.status === 200 && toCard(answer, agentUrl, known.url);
    if (found) return found;
    if (answer.status >= 429) throw statusError(answer);
  }
  const home = new URL(agentUrl);
  const base = withoutQuery(home).replace(/\/+$/, '');
  const own = home.pathname.endsWith('.json')
    ? [withoutQuery(home)]
    : [...wellKnown(base), withoutQuery(home)];
  // Once the agent's own card has been found, the origin's is another agent's.
  const atOrigin =
    own.length > 1 && base !== home.origin && !(known && own.includes(known.url))
      ? wellKnown(home.origin)
      : [];
  let fault: CallError | undefined;
  for (const url of [...own, ...atOrigin]) {
    const answer = await ask(transport, url);
    const found = answer.status === 200 && toCard(answer, agentUrl, url);
    // The agent's own card may just be protected or down. Then use the origin's card only if it names the agent's URL.
    const namesUs =
      found &&
      found.card.routes.some((route) => withoutQuery(new URL(route.url)).replace(/\/+$/, '') === base);
    if (found && (own.includes(url) || !fault || namesUs)) return found;
    if (![401, 403, 407, 408, 429].includes(answer.status) && answer.status < 500) continue;
    fault ??= statusError(answer);
    if (answer.status === 429 || fault.retryAfterMs !== undefined) break;
  }
  if (fault) throw fault;
  const places = [...own, ...atOrigin].join(' or ');
  throw invalidCard(
    `There is no agent card at ${places}. Give the agent's base URL or the card's own as url, or set endpoint.`,
  );
}

/** Finds the card, or checks the one that was found before. Any failure is `failed`: no message has left yet. */
export async function findCard(
  transport: Transport,
  agentUrl: string,
  known?: FoundCard,
): Promise<FoundCard> {
  try {
    return await search(transport, agentUrl, known);
  } catch (error) {
    if (!(error instanceof CallError) || error.outcome === 'failed') throw error;
    const mayPass = error.code !== 'response_too_large';
    const code = error.code === 'outcome_unknown' ? 'agent_unreachable' : error.code;
    throw new CallError(code, 'failed', error.message, { mayPass });
  }
}
