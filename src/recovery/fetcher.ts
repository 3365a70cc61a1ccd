import { accessOf, credentialsId } from '../agents/credentials.js';
import { AgentClient } from '../client/client.js';
import { cannotWork } from '../client/errors.js';
import { addressOf } from '../config/agent.js';
import { NoRoomError } from '../intake/headroom.js';
import { isPassing } from '../redis/connection/outage.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { FetchList } from '../redis/stores/schedule/schedule.js';
import type { Runtime } from '../runtime.js';
import type { Loop } from '../scheduling/loop.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import type { Running } from '../support/running.js';
import { messageOf } from '../support/text.js';
import {
  newArrival,
  taskNotice,
  taskOf,
  taskSubject,
  type Arrival,
  type FetchFailure,
} from '../tasks/arrival.js';
import { fetchStart, type Head } from '../tasks/head.js';
import { goAtAgentsPace, pollRate } from './poll-rate.js';

const FETCHES_AT_ONCE = 16;
/** After this many routine fetches, one of a later tier goes first, so that a busy agent's are not put off for ever. */
const ROUTINE_IN_A_ROW = 9;

/** One agent's share of this process. Each has its own, so that a slow agent holds up no other. */
interface Allowance {
  fetching: Map<string, AbortController>;
  /** Routine fetches since the last one of a later tier. */
  routineInARow: number;
}

/** The order in which due lists are served, each with the most that it may take. `lists` has the most urgent first. */
function inServingOrder(lists: FetchList[], { routineInARow }: Allowance): [FetchList, number][] {
  const order = lists.map((list): [FetchList, number] => [list, Infinity]);
  const routine = lists.findIndex(({ tier }) => tier === 'routine');
  const [oldest] = lists
    .filter(({ tier }) => tier === 'waiting' || tier === 'rare')
    .sort((a, b) => a.at - b.at);
  if (oldest && routine >= 0 && routineInARow >= ROUTINE_IN_A_ROW) order.splice(routine, 0, [oldest, 1]);
  return order;
}

function toFailure(error: unknown): FetchFailure {
  const code = error instanceof InboxError ? error.code : 'internal';
  const lasting = error instanceof NoRoomError ? error.lasting : cannotWork(error);
  return { code, reason: messageOf(error), notFound: code === 'agent_task_not_found', lasting };
}

/** Asks agents for the tasks that are due: those that have ended, gone silent or seem incomplete. */
export class Fetcher implements Running {
  readonly #allowances = new Map<string, Allowance>();
  readonly #loop: Loop;
  #stopped = false;

  constructor(private readonly runtime: Runtime) {
    const { db, dueSets } = runtime.store;
    this.#loop = runtime.runner.start({
      name: 'fetch',
      failure: 'Cannot fetch due tasks; trying again',
      listen: (loop) => db.partitions.map((keys) => dueSets.onDue(keys.dueAgents(), (at) => loop.wakeAt(at))),
      isBusy: () => [...this.#allowances.values()].some(({ fetching }) => fetching.size > 0),
      run: () => this.#startDue(),
    });
  }

  async #startDue(): Promise<number> {
    const { store, intake } = this.runtime;
    const { due, nextAt } = await store.schedule.dueFetches();
    if (due.size === 0) return nextAt;
    if (!(await intake.hasRoom())) throw new NoRoomError(false);
    await Promise.all(Array.from(due, ([name, lists]) => this.#startFor(name, lists)));
    // Some may have been left for their agent's rate limit.
    return Math.min(nextAt, store.db.now() + TIMINGS.polls.quickestMs);
  }

  async #startFor(name: string, lists: FetchList[]): Promise<void> {
    const { agents, schedule } = this.runtime.store;
    // A rare fetch is usually due because the agent's settings have just changed.
    const agent = await (lists.some(({ tier }) => tier === 'rare')
      ? agents.reload(name)
      : agents.cached(name));
    const allowance = this.#allowances.get(name) ?? {
      fetching: new Map(),
      routineInARow: 0,
    };
    this.#allowances.set(name, allowance);
    const { fetching } = allowance;
    const { rate, perSecond } = pollRate(this.runtime, name, agent);

    for (const [list, most] of inServingOrder(lists, allowance)) {
      const isAtAgentsPace = goAtAgentsPace(list.tier, agent);
      // Repeated confirmations overdraw the allowance, which slows all down while an agent fails to confirm.
      const allowed = isAtAgentsPace && !rate.isOverdrawn(perSecond) ? Infinity : rate.available(perSecond);
      const room = Math.min(most, FETCHES_AT_ONCE - fetching.size, allowed);
      if (room === 0) return;
      const { set, subjects, until } = await schedule.takeFetches(list, room);
      for (const subject of subjects) {
        // News of the task can make it due while it is being fetched.
        const key = `${list.tier} ${subject}`;
        if (fetching.has(key)) continue;
        const controller = new AbortController();
        if (!isAtAgentsPace) rate.spend(1);
        if (list.tier !== 'confirm')
          allowance.routineInARow = list.tier === 'routine' ? allowance.routineInARow + 1 : 0;
        fetching.set(key, controller);
        const lease = this.runtime.leases.hold(set, subject, until);
        void this.#take(list, agent, subject, controller)
          .catch(this.#loop.report)
          .finally(() => {
            void lease.end();
            fetching.delete(key);
            this.#loop.wake();
          });
      }
    }
  }

  async #take(
    list: FetchList,
    agent: StoredAgent | undefined,
    subject: string,
    controller: AbortController,
  ): Promise<void> {
    const { store, intake } = this.runtime;
    const stored = await store.subjects.read(subject);
    const { at, tier = 'routine', fruitless = 0 } = stored.head?.task?.polling ?? {};
    if (!stored.head || at === undefined || tier !== list.tier) return store.schedule.dropFetch(list, stored);
    // Apply takes the task off the schedule.
    if (!agent || addressOf(agent) === undefined) return intake.submit(taskNotice(subject, 'agent-changed'));
    // Credentials that cannot be read fail the fetch itself, which says so.
    const access = await accessOf(this.runtime, subject, stored.head).catch(() => undefined);
    const heldMs = await store.breakers.heldMs(agent.name, credentialsId(access));
    if (heldMs > 0)
      return store.schedule.postponeFetch(list, subject, Math.min(heldMs, TIMINGS.polls.postponedMs));
    // Only the first try at a confirmation is free. We make the later ones of our own accord, as we do polls.
    if (fruitless > 0 && goAtAgentsPace(tier, agent)) pollRate(this.runtime, agent.name, agent).rate.spend(1);
    await this.#fetch(agent, taskOf(subject).taskId, stored.head, controller);
  }

  async #fetch(agent: StoredAgent, taskId: string, head: Head, controller: AbortController): Promise<void> {
    const { intake, settings, log, metrics } = this.runtime;
    const { clock } = this.runtime.runner;
    const { confirmWaitMs } = TIMINGS.polls;
    const startedAt = clock.now();
    const arrivalOf = (update: Arrival['update'], countsAsTry = true): Arrival => ({
      ...newArrival(agent.name, 'poll', update),
      ...fetchStart(head),
      confirmingMs: head.task?.heldEnd && countsAsTry ? clock.now() - startedAt + 1 : undefined,
    });
    let isLarge = false;
    const fail = (error: unknown): Promise<void> => {
      const failure = toFailure(error);
      metrics.fetchFailures.inc({ agent: agent.name, code: failure.code });
      log.warn(
        { agent: agent.name, taskId, contextId: head.about.contextId, error: failure.reason },
        'Could not fetch a task',
      );
      // Want of room is our fault, so it does not use up the wait for confirmation.
      const failed = arrivalOf({ kind: 'fetch-failed', taskId, ...failure }, !(error instanceof NoRoomError));
      // The end may now go out without the content of a large answer that had begun to come.
      if (isLarge && head.task?.heldEnd) failed.gap = { code: failure.code, message: failure.reason };
      return intake.submit(failed);
    };

    const timers = [setTimeout(() => controller.abort(), settings.agentTimeoutMs)];
    // The call goes on, but the task's end must not wait for it.
    const giveUpWaiting = (): void =>
      void fail(
        new InboxError('agent_timeout', `The agent did not confirm the result within ${confirmWaitMs} ms`),
      ).catch(this.#loop.report);
    if (head.task?.heldEnd) timers.push(setTimeout(giveUpWaiting, clock.realMs(confirmWaitMs)));
    // A large answer has as long as it keeps coming.
    const onProgress = (): void => {
      isLarge = true;
      for (const timer of timers) timer.refresh();
    };
    let answer: Arrival;
    try {
      const access = await accessOf(this.runtime, taskSubject(agent.name, taskId), head);
      const client = await AgentClient.open(this.runtime, agent, {
        signal: controller.signal,
        taskId,
        access,
        onProgress,
      });
      answer = { ...arrivalOf(await client.getTask(taskId)), isFromAdk: client.isFromAdk };
    } catch (error) {
      // If Redis is away, the agent has not been tried.
      if (isPassing(error)) throw error;
      return this.#stopped ? undefined : await fail(error);
    } finally {
      timers.forEach(clearTimeout);
    }
    await intake
      .submit(answer, { waitMs: TIMINGS.apply.roomWaitMs })
      .catch((error: unknown) => (error instanceof NoRoomError ? fail(error) : Promise.reject(error)));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#loop.stop();
    for (const { fetching } of this.#allowances.values()) {
      for (const controller of fetching.values()) controller.abort();
    }
  }
}
