import { LRUCache } from 'lru-cache';
import { addressOf } from '../src/config/agent.js';
import { faultReporter } from '../src/config/logger.js';
import type { PartitionKeys } from '../src/redis/connection/keys.js';
import { isPassing } from '../src/redis/connection/outage.js';
import { isDamaged } from '../src/redis/connection/scripts.js';
import type { Applier } from '../src/redis/queue/queues.js';
import type { Store } from '../src/redis/store.js';
import type { Commit } from '../src/redis/stores/subjects/commit.js';
import { MovedError } from '../src/redis/stores/subjects/contents.js';
import type { ReadRequest, StoredSubject } from '../src/redis/stores/subjects/read.js';
import { perInbox, type Runtime } from '../src/runtime.js';
import type { Running } from '../src/support/loop.js';
import { groupBy } from '../src/support/objects.js';
import { RateLimit } from '../src/support/rate-limit.js';
import { messageOf } from '../src/support/text.js';
import { agentOf, subjectOf, type Arrival } from '../src/tasks/arrival.js';
import { withKeys, type KeyedArrival } from '../src/tasks/dedupe-keys.js';
import type { Circumstances, Judgement, Origin } from '../src/tasks/draft.js';
import { fold, toNotification, type Change, type RequestLinks } from '../src/tasks/fold.js';
import { artifactsNeeded, partsNeeded } from '../src/tasks/needs.js';

/** An agent is quiet while it has no more events a second than this. */
const QUIET_RATE = 50;

const ratesOf = perInbox(
  () => new LRUCache<string, RateLimit>({ max: 10_000, memoMethod: () => new RateLimit() }),
);

function isQuiet(runtime: Runtime, { head, events }: Change): boolean {
  const rate = ratesOf(runtime).memo(head.about.agent);
  const available = rate.available(QUIET_RATE);
  rate.spend(Math.min(events.length, available));
  return events.length <= available;
}

function readRequest(subject: string, arrivals: KeyedArrival[]): ReadRequest {
  return {
    subject,
    dedupeKeys: arrivals.flatMap((each) => each.receiptKeys.concat(each.statusKeys, each.contentKeys)),
    artifacts: artifactsNeeded(arrivals),
  };
}

/** The requests that began these arrivals' task, unless the task already knows its own. */
async function originsOf(
  links: RequestLinks,
  { head, subject }: StoredSubject,
  arrivals: Arrival[],
): Promise<Map<string, Origin> | undefined> {
  if (head?.task?.messageId !== undefined) return undefined;
  const messageIds = arrivals.flatMap(({ messageId }) => messageId ?? []);
  return messageIds.length > 0 ? links.originsOf(agentOf(subject), [...new Set(messageIds)]) : undefined;
}

async function agentFor(
  { agents }: Store,
  name: string,
  arrivals: Arrival[],
): Promise<Circumstances['agent']> {
  // The notice of a change can get here before the signal that clears the cache.
  const hasChanged = arrivals.some(({ update }) => update.kind === 'agent-changed');
  const agent = hasChanged ? await agents.reload(name) : (agents.peek(name) ?? (await agents.cached(name)));
  if (!agent) return { deleted: true };
  const { pollAfterMs, deadlineMs, inputDeadlineMs } = agent;
  return { canFetch: addressOf(agent) !== undefined, pollAfterMs, deadlineMs, inputDeadlineMs };
}

function report({ log, metrics }: Runtime, { head, events, notifications }: Change): void {
  const { agent, taskId, contextId } = head.about;
  for (const { source, verdict, reason } of notifications) {
    if (source === 'push') metrics.pushes.inc({ agent, verdict });
    if (verdict === 'quarantined') log.warn({ agent, taskId, contextId, reason }, 'Quarantined a push');
    else if (verdict !== 'applied')
      log.debug({ agent, taskId, contextId, source, verdict, reason }, 'No change');
  }
  for (const { type, seq, source } of events) {
    const fields = { agent, taskId, contextId, seq, source };
    if (type === 'task.blocked') log.warn({ ...fields, error: head.task?.fetchError?.message }, type);
    else log[type === 'task.working' || type === 'artifact.updated' ? 'debug' : 'info'](fields, type);
  }
}

async function logUnapplied(
  runtime: Runtime,
  keys: PartitionKeys,
  arrivals: Arrival[],
  judgement: Judgement,
): Promise<void> {
  const { verdict } = judgement;
  const pushes = arrivals.filter((arrival) => arrival?.source === 'push' && arrival.update);
  const tallies = pushes.map((push) => ({
    agent: push.agent,
    verdict,
    count: 1,
    entry: toNotification(push, judgement),
  }));
  await runtime.store.notifications.record(tallies, keys);
  for (const { agent } of pushes) runtime.metrics.pushes.inc({ agent, verdict });
}

/**
 * A subject's arrivals, with the parked ones in front. It must be read again once it has changed place or got those.
 * Apply never calls the archive, which may be slow: the arrivals for an archived subject are parked.
 */
async function makeLive(
  { packs, archived }: Store,
  stored: StoredSubject,
  own: KeyedArrival[],
): Promise<KeyedArrival[]> {
  if (stored.place === 'archived') return (await archived.park(stored, own)) ? [] : own;
  if (stored.place === 'packed') await packs.unpack(stored);
  else return [...(await archived.parked(stored.subject)).map(withKeys), ...own];
  return own;
}

/** Reads, decides and commits. A subject that another writer changed meanwhile is tried again. */
async function applyBatch(
  runtime: Runtime,
  links: RequestLinks,
  keys: PartitionKeys,
  arrivals: Arrival[],
): Promise<void> {
  const { store } = runtime;
  const pending = groupBy(arrivals.map(withKeys), subjectOf);
  const unparked = new Set<string>();
  for (let isFirstRound = true; pending.size > 0; isFirstRound = false) {
    const [recalled, unknown]: [StoredSubject[], ReadRequest[]] = [[], []];
    for (const [subject, own] of pending) {
      const request = readRequest(subject, own);
      const known = isFirstRound && store.subjects.recent.recall(request);
      if (known) recalled.push(known);
      else unknown.push(request);
    }
    const read = unknown.length > 0 ? await store.subjects.readMany(keys, unknown) : [];
    const decide = async (stored: StoredSubject | Error, isRecalled: boolean): Promise<Commit[]> => {
      if (stored instanceof Error) throw stored;
      const { subject } = stored;
      const own = pending.get(subject) ?? [];
      if (stored.place !== 'live' || (stored.parked && !unparked.has(subject))) {
        if (stored.place === 'live') unparked.add(subject);
        const waiting = await makeLive(store, stored, own);
        if (waiting.length > 0) pending.set(subject, waiting);
        else pending.delete(subject);
        return [];
      }
      const held = await store.contents
        .withParts(stored, partsNeeded(own, stored.artifacts))
        .catch((error: unknown) => {
          if (!(error instanceof MovedError)) throw error;
        });
      if (!held) return [];
      if (stored.erased)
        await logUnapplied(runtime, keys, own, { verdict: 'stale', reason: 'the task was erased' });
      const agent = await agentFor(store, agentOf(stored.subject), own);
      const origins = await originsOf(links, stored, own);
      const change = stored.erased ? undefined : fold(held, own, { now: store.db.now(), agent, origins });
      // Only a commit checks what was recalled, so anything else is decided again from a read.
      if (isRecalled && (!change || change.answered.length > 0)) return [];
      if (!change) pending.delete(stored.subject);
      // Before the commit: afterwards, a crash would leave no trace that this was still to do.
      else if (change.answered.length > 0) await links.noteAnswers(change);
      return change ? [{ stored, change, isQuiet: isQuiet(runtime, change) }] : [];
    };
    const deciding = [
      ...recalled.map((stored) => decide(stored, true)),
      ...read.map((stored) => decide(stored, false)),
    ];
    const commits = (await Promise.all(deciding)).flat();
    const results = commits.length > 0 ? await store.subjects.commit(keys, commits) : [];
    for (const [index, { stored, change }] of commits.entries()) {
      if (results[index] !== 'committed') continue;
      pending.delete(stored.subject);
      report(runtime, change);
    }
    const failure = results.find(isDamaged);
    if (failure) throw new Error(`what Redis holds is damaged: ${failure.damaged}`);
  }
}

/** If the batch fails, each arrival is tried alone. Resolves to those that cannot be applied. */
async function applyOrIsolate(
  runtime: Runtime,
  links: RequestLinks,
  keys: PartitionKeys,
  arrivals: Arrival[],
): Promise<Arrival[]> {
  try {
    await applyBatch(runtime, links, keys, arrivals);
    return [];
  } catch (error) {
    if (isPassing(error)) throw error;
    if (arrivals.length === 1) {
      const { agent, update } = arrivals[0] ?? {};
      const reason = messageOf(error);
      runtime.log.error(
        { agent, taskId: update?.taskId, contextId: update?.contextId, error: reason },
        'Could not apply a push',
      );
      await logUnapplied(runtime, keys, arrivals, { verdict: 'error', reason });
      return arrivals;
    }
    const bad: Arrival[] = [];
    for (const arrival of arrivals) bad.push(...(await applyOrIsolate(runtime, links, keys, [arrival])));
    return bad;
  }
}

/** The only writer of task records. */
export function startApplying(runtime: Runtime, links: RequestLinks): Running {
  const { queues, schedule } = runtime.store;
  const applier: Applier = {
    apply: (keys, arrivals) => applyOrIsolate(runtime, links, keys, arrivals),
    sweep: (keys, sweep) => schedule.sweep(keys, sweep),
    hasRoom: (bytes) => runtime.intake.hasRoom(bytes),
  };
  return queues.work(
    applier,
    runtime.closing,
    faultReporter(runtime.log, 'Cannot apply pushes; trying again'),
  );
}
