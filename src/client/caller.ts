import { randomUUID } from 'node:crypto';
import { credentialsId } from '../agents/credentials.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { messageOf } from '../support/text.js';
import { CallError, METHOD_NOT_FOUND, VERSION_NOT_SUPPORTED } from './errors.js';
import { Transport, EXTENSION_HEADERS, type HttpRequest, type Scope } from './transport.js';
import type { Opened } from './http-answer.js';
import { isStillExecuting } from './quirks.js';
import { routeCacheOf, type RouteCache } from './route-cache.js';
import { otherGeneration, type Route } from './routes.js';
import { writeCall, type Invoke } from './wire.js';

export interface CallOptions extends Pick<HttpRequest, 'isSend' | 'onLeaving' | 'silenceMs'> {
  rpcId?: string;
  /** Asked before each further try. Resolves to its JSON-RPC id, or to nothing if there must be none. */
  tryAgain?: () => Promise<string | undefined>;
  /** On HTTP+JSON, tries GET if the server has no such POST. */
  mayUseGet?: boolean;
}

export type ReadAnswer<Result> = (response: Opened, route: Route, rpcId: string) => Promise<Result>;

/** The agent's code has not been reached, at this address. */
const isNobodyThere = ({ code, status, rpcCode }: CallError): boolean =>
  code === 'agent_unreachable' || ((status === 404 || status === 405) && rpcCode === undefined);

const isUnknownMethod = (error: CallError, { binding }: Route): boolean =>
  error.rpcCode === METHOD_NOT_FOUND ||
  error.rpcCode === VERSION_NOT_SUPPORTED ||
  (binding === 'HTTP+JSON' && error.status !== undefined && isNobodyThere(error));

function isWorthNextRoute(error: CallError, isProven: boolean): boolean {
  if (error.code === 'agent_unreachable') return true;
  return !isProven && (isNobodyThere(error) || error.rpcCode === VERSION_NOT_SUPPORTED);
}

/** Tries a call on each of an agent's routes. It goes to the next route only if the last try began no work. */
export class Caller {
  readonly transport: Transport;
  readonly routeCache: RouteCache;
  /** The agent's own and the task's. They go with every call. */
  readonly #extensions: string[];
  /** The tenant that the task was begun under. It goes in place of any route's. */
  readonly #tenant: string | undefined;
  readonly #credentials: string;
  /** The names of the headers that went with the last try. */
  #sent: string[] = [];

  constructor(
    private readonly runtime: Runtime,
    private readonly agent: StoredAgent,
    scope: Scope,
  ) {
    this.#extensions = [...new Set([...(agent.extensions ?? []), ...(scope.access?.extensions ?? [])])];
    this.#credentials = credentialsId(scope.access);
    this.#tenant = scope.access?.tenant;
    this.transport = new Transport(runtime, agent, scope);
    this.routeCache = routeCacheOf(runtime, agent);
  }

  async #try<Result>(
    route: Route,
    rpcId: string,
    invoke: Invoke,
    read: ReadAnswer<Result>,
    options: CallOptions,
  ): Promise<Result | CallError> {
    try {
      const { isSend, onLeaving, silenceMs, mayUseGet } = options;
      const written = await writeCall({ ...route, tenant: this.#tenant ?? route.tenant }, rpcId, invoke);
      const request = { ...written, isSend, onLeaving, silenceMs };
      if (this.#extensions.length > 0)
        request.headers[EXTENSION_HEADERS[route.version]] = this.#extensions.join(',');
      let response = await this.transport.open(request);
      const lacksPost = request.method === 'POST' && [404, 405, 501].includes(response.status);
      if (mayUseGet && route.binding === 'HTTP+JSON' && lacksPost) {
        await response.discard();
        response = await this.transport.open({ ...request, method: 'GET', body: undefined });
      }
      this.#sent = response.sent;
      const result = await read(response, route, rpcId);
      this.routeCache.noteWorked(route);
      return result;
    } catch (error) {
      if (error instanceof CallError) return error;
      throw error;
    }
  }

  async call<Result>(invoke: Invoke, read: ReadAnswer<Result>, options: CallOptions = {}): Promise<Result> {
    const { tryAgain = async () => randomUUID() } = options;
    const waiting = [...this.routeCache.routes];
    const errors: CallError[] = [];
    let hasSwitched = false;
    let rpcId: string | undefined = options.rpcId ?? randomUUID();
    for (let route; rpcId !== undefined && (route = waiting.shift());) {
      const outcome = await this.#try(route, rpcId, invoke, read, options);
      if (!(outcome instanceof CallError)) return outcome;
      errors.push(outcome);
      // Keep a route that has worked even if it lacks this method, unless the missing method is the send.
      const switches: boolean =
        isUnknownMethod(outcome, route) &&
        !hasSwitched &&
        this.routeCache.mayBeOtherGeneration() &&
        (options.isSend === true || !this.routeCache.isProven(route));
      if (switches) waiting.unshift(otherGeneration(route));
      else if (!isWorthNextRoute(outcome, this.routeCache.isProven(route))) break;
      hasSwitched ||= switches;
      if (waiting.length > 0) rpcId = await tryAgain();
    }
    throw await this.explain(this.#mostTelling(errors));
  }

  /** The last error if it is from the agent itself. Otherwise the first, with the others that differ from it. */
  #mostTelling(errors: CallError[]): CallError {
    const last = errors.at(-1) as CallError;
    if (isNobodyThere(last)) this.routeCache.invalidate();
    else if (last.rpcCode !== METHOD_NOT_FOUND && last.rpcCode !== VERSION_NOT_SUPPORTED) return last;
    // An address that is down may come back, whatever the others say.
    const [first] = errors as [CallError];
    const lead = first.code === 'agent_unreachable' && !isNobodyThere(last) ? last : first;
    return lead.saying([...new Set([lead, ...errors].map(({ message }) => message))].join('. Also: '));
  }

  /** What the card demands and the call did not bring. */
  #unmetDemands(): string[] {
    const { security = [], requiredExtensions = [] } = this.routeCache.found?.card ?? {};
    const isMet =
      security.length === 0 ||
      security.some((way) => way.every(({ header }) => header !== undefined && this.#sent.includes(header)));
    const ways = security.map((way) =>
      way.map(({ scheme, header }) => `"${scheme}"${header ? ` (header ${header})` : ''}`).join(' and '),
    );
    const hasOwnHeader = this.agent.headers?.names.some((name) => /a2a-extensions$/i.test(name));
    const missing = hasOwnHeader ? [] : requiredExtensions.filter((uri) => !this.#extensions.includes(uri));
    return [
      ...(isMet ? [] : [`Its card demands the security scheme ${ways.join(' or ')}, which is not set up.`]),
      ...missing.map(
        (uri) => `Its card demands the extension ${uri}, which the call did not name in "extensions".`,
      ),
    ];
  }

  /** Makes an error fit to be shown, and has every process honour the agent's wish for a pause. */
  async explain(thrown: CallError): Promise<CallError> {
    const { store, log } = this.runtime;
    const agent = this.agent.name;
    const error = thrown.without(this.transport.secrets);
    if (isStillExecuting(error.message)) return new CallError(error.code, 'failed', error.message, error);
    if (error.retryAfterMs !== undefined) {
      await store.breakers
        .hold(agent, this.#credentials, error.retryAfterMs, error.message)
        .catch((fault: unknown) =>
          log.warn({ agent, error: messageOf(fault) }, "Could not store an agent's Retry-After"),
        );
    }
    const isRefusal =
      (error.code === 'agent_unauthorized' || error.code === 'agent_error') &&
      !error.mayPass &&
      (error.status ?? 0) < 500;
    return isRefusal ? error.saying([error.message, ...this.#unmetDemands()].join(' ')) : error;
  }
}
