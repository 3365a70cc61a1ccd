import { LRUCache } from 'lru-cache';
import type { StoredAgent } from '../redis/stores/agents.js';
import { perInbox, type Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { fingerprint } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { findCard, type FoundCard } from './card.js';
import type { Route } from './routes.js';
import type { Transport } from './transport.js';

/** What this process has learnt of how to call one agent, for as long as that agent's settings stay the same. */
export class RouteCache {
  /** Undefined for an agent with an `endpoint` and no card. */
  found: FoundCard | undefined;
  /** Whether subscribing on A2A 0.3 leaves its tasks unharmed. Undefined until the server has been asked. */
  isSafeToSubscribe: boolean | undefined;
  /** The route that last worked. */
  #proven: Route | undefined;
  #freshUntil = -Infinity;
  #renewing: Promise<void> | undefined;
  readonly #logged = new Set<string>();

  constructor(
    private readonly runtime: Runtime,
    private readonly agent: StoredAgent,
  ) {}

  get routes(): Route[] {
    const { endpoint } = this.agent;
    const listed: Route[] = endpoint
      ? [{ binding: 'JSONRPC', version: '1.0', ...compact(endpoint) }]
      : (this.found?.card.routes ?? []);
    const proven = this.#proven;
    return proven
      ? [proven, ...listed.filter(({ url, binding }) => url !== proven.url || binding !== proven.binding)]
      : listed;
  }

  isProven(route: Route): boolean {
    return route === this.#proven;
  }

  /** Whether it is worth trying the other generation's methods. */
  mayBeOtherGeneration(): boolean {
    return this.agent.endpoint?.version === undefined;
  }

  noteWorked(route: Route): void {
    this.#proven = route;
    if (route.repair === undefined || this.#logged.has(route.repair)) return;
    this.#logged.add(route.repair);
    this.runtime.log.warn(
      { agent: this.agent.name, repair: route.repair },
      "Repaired what an agent's card says",
    );
  }

  /** The agent may have moved, or been replaced by another version. */
  invalidate(): void {
    this.#freshUntil = -Infinity;
    this.#proven = this.isSafeToSubscribe = undefined;
  }

  async #renew(transport: Transport, url: string): Promise<void> {
    const { found } = this;
    try {
      this.found = await findCard(transport, url, found);
    } catch (error) {
      // With an endpoint, the card only tells of capabilities.
      if (!this.agent.endpoint) throw error;
    }
    if (fingerprint(found?.card.routes) !== fingerprint(this.found?.card.routes)) this.#proven = undefined;
    this.#freshUntil = performance.now() + (this.found?.freshMs ?? TIMINGS.agents.cardFreshMs);
  }

  /** Fetches the card if it is not fresh. Calls that come together share one fetch, unless their credentials differ. */
  async refresh(transport: Transport, hasOwnCredentials: boolean): Promise<void> {
    const { url } = this.agent;
    if (url === undefined || performance.now() < this.#freshUntil) return;
    if (hasOwnCredentials) return this.#renew(transport, url);
    await (this.#renewing ??= this.#renew(transport, url).finally(() => (this.#renewing = undefined)));
  }
}

const caches = perInbox(() => new LRUCache<string, RouteCache>({ max: 1000 }));

export function routeCacheOf(runtime: Runtime, agent: StoredAgent): RouteCache {
  const [all, key] = [caches(runtime), `${agent.name} ${agent.updatedAt}`];
  return all.get(key) ?? (all.set(key, new RouteCache(runtime, agent)).get(key) as RouteCache);
}
