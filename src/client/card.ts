import type { AgentCard } from '@a2a-js/sdk';
import { DefaultAgentCardResolver } from '@a2a-js/sdk/client';
import { readJson } from '../protocol/json.js';
import { isObject } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { httpUrlSchema } from '../support/validate.js';
import { CallError, exchange, statusError, type Destination, type HttpAnswer } from './transport.js';

export const legacyCompat = { enabled: true };
const resolver = new DefaultAgentCardResolver({ legacyCompat });

/** Where a card may be: at the URL itself, under it, or at its origin; A2A 0.2 had another file name. */
function candidates(agentUrl: string): string[] {
  const url = new URL(agentUrl);
  if (url.pathname.endsWith('.json')) return [url.href];
  const bases = new Set([url.origin + url.pathname.replace(/\/+$/, ''), url.origin]);
  return [...bases].flatMap((base) =>
    ['agent-card', 'agent'].map((name) => `${base}/.well-known/${name}.json${url.search}`),
  );
}

function toCard({ bytes, from }: HttpAnswer): AgentCard {
  try {
    const json = readJson(bytes, 'invalid_card');
    if (!isObject(json)) throw new Error('it is not a JSON object');
    const card = resolver.normalizeAgentCard(json);
    const supportedInterfaces = (card.supportedInterfaces ?? []).filter(
      ({ protocolBinding, url }) =>
        /^(JSONRPC|HTTP\+JSON)$/i.test(protocolBinding) && httpUrlSchema.safeParse(url).success,
    );
    if (supportedInterfaces.length === 0)
      throw new Error('it names no JSONRPC or HTTP+JSON interface with an http(s) URL');
    return { ...card, supportedInterfaces };
  } catch (error) {
    throw new CallError(
      'invalid_card',
      'failed',
      `The agent card at ${from} is not usable: ${messageOf(error)}`,
    );
  }
}

/** Any failure is `failed`: no message has left yet. */
export async function discoverCard(agentUrl: string, destination: Destination): Promise<AgentCard> {
  const tried: string[] = [];
  try {
    for (const url of candidates(agentUrl)) {
      const answer = await exchange(
        url,
        { headers: { 'A2A-Version': '1.0', accept: 'application/json' } },
        destination,
      );
      if (answer.status === 200) return toCard(answer);
      if (answer.status !== 404 && answer.status !== 405) throw statusError(answer);
      tried.push(answer.from);
    }
  } catch (error) {
    const { code, message } = error as CallError;
    throw new CallError(code === 'outcome_unknown' ? 'agent_unreachable' : code, 'failed', message).without(
      [],
    );
  }
  throw new CallError('invalid_card', 'failed', `There is no agent card at ${tried.join(' or ')}`);
}
