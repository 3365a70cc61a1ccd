// Holds a task's news back while an unanswered send may have begun the task. The rules are in `tasks/answer-wait.ts`.
import { addressOf } from '../config/agent.js';
import { parkForAnswer, readWait, unansweredRequests } from '../redis/stores/schedule/answer-waits.js';
import type { StoredSubject } from '../redis/stores/subjects/read.js';
import { sizeOf } from '../redis/stores/lists.js';
import type { Runtime } from '../runtime.js';
import {
  arrivalThatMayWait,
  endsWait,
  hasBegunItsTask,
  leftAt,
  MAX_WAITING_BYTES,
  mayBegin,
  nextCheck,
  type AnswerWait,
} from '../tasks/answer-wait.js';
import { taskOf, type Arrival } from '../tasks/arrival.js';

/** Mostly one of an agent's newest requests fits, so the others are read only if none does. */
const FIRST_READ = 20;
const ALL = -1;

const isTick = ({ update }: Arrival): boolean => update.kind === 'tick';

/** When the last request left that may still be answered with the task. Undefined if there is none. */
async function lastOpenSend(
  { store, settings }: Runtime,
  subject: string,
  wait: Pick<AnswerWait, 'sentBy' | 'contextId'>,
): Promise<number | undefined> {
  const { agent, taskId } = taskOf(subject);
  const period = { madeBy: wait.sentBy, unknownSince: store.db.now() - settings.answerTimeoutMs };
  for (const limit of [FIRST_READ, ALL]) {
    const keys = await unansweredRequests(store.db, agent, { ...period, limit });
    const fitting = (await store.requests.getMany(keys)).filter(({ record }) =>
      mayBegin(record, taskId, wait),
    );
    if (fitting.length > 0) return fitting.reduce((last, { record }) => Math.max(last, leftAt(record)), 0);
    if (keys.length < FIRST_READ) break;
  }
  return undefined;
}

/** Ask this after `lastOpenSend`: a request is linked to its task by the same write that makes it answered. */
async function isAnswered({ store }: Runtime, subject: string): Promise<boolean> {
  return (await store.requests.ofTask(subject)).some(hasBegunItsTask);
}

function warnOfMissingTerms({ log }: Runtime, subject: string): void {
  log.warn(
    taskOf(subject),
    "A send is still unanswered, so a task's events may go out without its data and labels",
  );
}

/** Whether the task has a webhook of its own that the application gave to the agent. No send of ours began it then. */
async function hasOwnWebhook({ store }: Runtime, subject: string): Promise<boolean> {
  const id = await store.webhooks.holderOf(subject);
  const webhook = id === undefined ? undefined : await store.webhooks.get(id);
  return webhook !== undefined && webhook.messageId === undefined && !webhook.isAutomatic;
}

async function beginWait(
  runtime: Runtime,
  stored: StoredSubject,
  arrivals: Arrival[],
): Promise<AnswerWait | undefined> {
  const { store, settings } = runtime;
  const { subject, head } = stored;
  const first = arrivalThatMayWait(stored, arrivals);
  if (!first) return undefined;
  const agent = store.agents.peek(first.agent) ?? (await store.agents.cached(first.agent));
  if (!agent || addressOf(agent) === undefined) return undefined;

  const contextId = head?.about.contextId ?? first.update.contextId;
  const knownSince = head?.task && head.createdAt;
  const lastSent = await lastOpenSend(runtime, subject, { sentBy: knownSince ?? Infinity, contextId });
  if (lastSent === undefined && !(await isAnswered(runtime, subject))) return undefined;
  if (await hasOwnWebhook(runtime, subject)) return undefined;
  const now = store.db.now();
  // A sender's clock may be ahead of Redis's.
  const sentBy = knownSince ?? Math.max(now, lastSent ?? 0);
  return { startedAt: now, until: now + settings.agentTimeoutMs, sentBy, contextId, bytes: 0 };
}

/** The wait as it goes on after its timer has fired. Undefined if it is over. */
async function checkWait(
  runtime: Runtime,
  subject: string,
  wait: AnswerWait,
): Promise<AnswerWait | undefined> {
  const { store, settings } = runtime;
  const now = store.db.now();
  if (!wait.isAnswered) {
    const lastSent = await lastOpenSend(runtime, subject, wait);
    // The time starts again, since the answer may be far back in the queue, as it is after the workers were down.
    if (await isAnswered(runtime, subject))
      return { ...wait, isAnswered: true, until: now + settings.agentTimeoutMs };
    if (lastSent === undefined) return undefined;
  }
  if (now < wait.until) return wait;
  warnOfMissingTerms(runtime, subject);
  return undefined;
}

/** Whether `parkUntilAnswered` needs to be asked at all. For most news it does not. */
export function mayWait(stored: StoredSubject, arrivals: Arrival[]): boolean {
  return stored.parked || arrivalThatMayWait(stored, arrivals) !== undefined;
}

/** Parks a subject's new arrivals if they must wait. False if they are to be applied, after any that have waited. */
export async function parkUntilAnswered(
  runtime: Runtime,
  stored: StoredSubject,
  arrivals: Arrival[],
): Promise<boolean> {
  const { db, subjects } = runtime.store;
  const { subject } = stored;
  if (stored.erased || stored.place !== 'live' || arrivals.some(endsWait)) return false;
  let wait = await (stored.parked ? readWait(db, subject) : beginWait(runtime, stored, arrivals));
  // Only the timer ends a wait for want of an answer. It joins the back of the queue, so it overtakes no answer.
  if (wait && stored.parked && arrivals.some(isTick)) wait = await checkWait(runtime, subject, wait);
  if (!wait) return false;

  const parked = arrivals.filter((arrival) => !isTick(arrival)).map((arrival) => JSON.stringify(arrival));
  const bytes = wait.bytes + sizeOf(parked);
  if (bytes > MAX_WAITING_BYTES) {
    warnOfMissingTerms(runtime, subject);
    return false;
  }
  if (await parkForAnswer(db, stored, { ...wait, bytes }, parked, nextCheck(wait, db.now()))) return true;
  return parkUntilAnswered(runtime, await subjects.read(subject), arrivals);
}
