import type { Client } from '@a2a-js/sdk/client';
import { lazily } from '../support/async.js';
import { messageOf } from '../support/text.js';
import { CallError } from './errors.js';
import type { HttpRequest } from './transport.js';
import type { Route } from './routes.js';

/** A process that only takes pushes or runs handlers never loads the SDK. */
export const loadSdk = lazily(() => import('@a2a-js/sdk'));
const loadSdkClient = lazily(() => import('@a2a-js/sdk/client'));

export type Invoke = (client: Client, route: Route) => Promise<unknown>;

/** Has the SDK write a call for one route, under our own JSON-RPC id. We carry it and read the answer ourselves. */
export async function writeCall(route: Route, rpcId: string, invoke: Invoke): Promise<HttpRequest> {
  const { AgentCard } = await loadSdk();
  const { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } = await loadSdkClient();
  const { binding, version, tenant } = route;
  // The SDK appends paths to the address, so the query is put back afterwards.
  const { origin, pathname, search } = new URL(route.url);
  let written: HttpRequest | undefined;
  const fetchImpl: typeof fetch = async (target, { method, headers, body } = {}) => {
    const url = new URL(target as string);
    url.search = [url.search.slice(1), search.slice(1)].filter(Boolean).join('&');
    let text = typeof body === 'string' ? body : undefined;
    if (binding === 'JSONRPC') text = JSON.stringify({ ...JSON.parse(text as string), id: rpcId });
    written = { url: url.href, method, headers: headers as Record<string, string>, body: text };
    throw new Error('The call is only written');
  };

  const options = { legacyCompat: { enabled: true }, fetchImpl };
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
  const card = AgentCard.fromJSON({
    supportedInterfaces: [
      { url: origin + pathname, protocolBinding: binding, protocolVersion: version, tenant },
    ],
    capabilities: { pushNotifications: true, streaming: true },
  });
  try {
    await invoke(await new ClientFactory({ transports }).createFromAgentCard(card), route);
  } catch (error) {
    if (error instanceof CallError) throw error;
    if (!written)
      throw new CallError('invalid_input', 'failed', `The call cannot be made: ${messageOf(error)}`);
  }
  return written as HttpRequest;
}
