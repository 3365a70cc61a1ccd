import { AgentClient } from '../src/agents/client.js';
import { fetchTask } from '../src/agents/remote-tasks.js';
import { markAbandoned } from '../src/agents/requests.js';
import { faultReporter } from '../src/config/logger.js';
import { InboxError } from '../src/errors.js';
import type { PartitionKeys } from '../src/redis/keys.js';
import type { Store, StoredAgent } from '../src/redis/store.js';
import type { Runtime } from '../src/runtime.js';
import { Loop, stopAll, type Running } from '../src/support/loop.js';
import { RateLimit } from '../src/support/rate-limit.js';
import { messageOf } from '../src/support/text.js';
import { newArrival, taskNotice, taskOf, type Arrival } from '../src/tasks/arrival.js';

const LOOK_MS = 200;
const FETCHES_AT_ONCE = 16;
const DEFAULT_POLLS_PER_SECOND = 100;
const BATCH = 500;

/** One agent's share of this process. Each has its own, so that a slow agent holds up no other. */
interface Allowance {
  rate: RateLimit;
  fetching: Map<string, AbortController>;
}

/** Asks agents for the tasks that are due: those that have ended, gone quiet or look damaged. */
class Fetcher implements Running {
  readonly #runtime: Runtime;
  readonly #allowances = new Map<string, Allowance>();
  readonly #loop: Loop;
  readonly #onError: (error: unknown) => void;
  readonly #stopListening: () => void;
  #stopped = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#onError = faultReporter(runtime.log, 'Cannot fetch due tasks; trying again');
    this.#loop = new Loop(LOOK_MS, () => this.#startDue(), this.#onError);
    this.#stopListening = runtime.store.schedule.onUrgentFetch(this.#loop.wake);
  }

  async #startDue(): Promise<void> {
    const due = await this.#runtime.store.schedule.dueAgents();
    await Promise.all(Array.from(due, ([name, partitions]) => this.#startFor(name, partitions)));
  }

  async #startFor(name: string, partitions: PartitionKeys[]): Promise<void> {
    const { agents, schedule } = this.#runtime.store;
    const agent = await agents.cached(name);
    const allowance = this.#allowances.get(name) ?? { rate: new RateLimit(), fetching: new Map() };
    this.#allowances.set(name, allowance);
    const { rate, fetching } = allowance;

    for (const keys of partitions) {
      const room = Math.min(
        FETCHES_AT_ONCE - fetching.size,
        rate.available(agent?.maxPollsPerSecond ?? DEFAULT_POLLS_PER_SECOND),
      );
      if (room === 0) return;
      // A fetch that outlasts its lease is taken again, which renews the lease.
      for (const subject of (await schedule.takeFetches(keys, name, room)).filter(
        (each) => !fetching.has(each),
      )) {
        const controller = new AbortController();
        rate.spend(1);
        fetching.set(subject, controller);
        void this.#fetch(agent, subject, controller)
          .catch(this.#onError)
          .finally(() => {
            fetching.delete(subject);
            this.#loop.wake();
          });
      }
    }
  }

  async #fetch(agent: StoredAgent | undefined, subject: string, controller: AbortController): Promise<void> {
    const { store, settings, log } = this.#runtime;
    const head = await store.subjects.head(subject);
    if (head?.task?.polling.at === undefined) return store.schedule.dropFetch(subject);
    // Apply takes the task off the schedule.
    if (agent?.url === undefined) return store.queues.add(taskNotice(subject, 'tick'));

    const { taskId } = taskOf(subject);
    const timer = setTimeout(() => controller.abort(), settings.agentTimeoutMs);
    let arrival: Arrival;
    try {
      arrival = await fetchTask(
        await AgentClient.open(this.#runtime, agent, controller.signal),
        agent.name,
        taskId,
        head.seq,
      );
    } catch (error) {
      if (this.#stopped) return;
      const reason = messageOf(error);
      const notFound = error instanceof InboxError && error.code === 'agent_task_not_found';
      log.warn(
        { agent: agent.name, taskId, contextId: head.about.contextId, error: reason },
        'Could not fetch a task',
      );
      arrival = newArrival(agent.name, 'poll', { kind: 'fetch-failed', taskId, notFound, reason });
    } finally {
      clearTimeout(timer);
    }
    await store.queues.add(arrival, JSON.stringify(arrival).length);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#stopListening();
    await this.#loop.stop();
    for (const { fetching } of this.#allowances.values()) {
      for (const controller of fetching.values()) controller.abort();
    }
  }
}

/** Deadlines, the wait for confirmation, and requests whose sender died. None of these waits for an agent. */
async function fireTimers(store: Store): Promise<void> {
  const subjects = await store.schedule.takeTimers(BATCH);
  await Promise.all(subjects.map((subject) => store.queues.add(taskNotice(subject, 'tick'))));
  const requests = await store.requests.getMany(await store.requests.takeDue(BATCH));
  await Promise.all(requests.map(({ record }) => markAbandoned(store, record)));
}

export function startReconciling(runtime: Runtime): Running {
  const timers = new Loop(
    LOOK_MS,
    () => fireTimers(runtime.store),
    faultReporter(runtime.log, 'Cannot fire timers; trying again'),
  );
  const running = [new Fetcher(runtime), timers];
  return { stop: () => stopAll(running) };
}
