import {
  isStop,
  isTerminal,
  type MessageUpdate,
  type SnapshotUpdate,
  type StatusUpdate,
  type Update,
} from '../protocol/model.js';
import { promptOf } from '../protocol/text.js';
import { hasAdkMarks } from '../protocol/vendors/marks.js';
import type { Notice, Terms } from './arrival.js';
import { applyArtifactUpdate, applySnapshotArtifact, wasStored } from './artifact-rules.js';
import type { KeyedArrival } from './dedupe-keys.js';
import {
  APPLIED,
  Draft,
  duplicate,
  stale,
  type Circumstances,
  type Loaded,
  type Judgement,
  type Origin,
} from './draft.js';
import { confirm, countConfirmationTry, noteFetchError, overrulesEnd, releaseEnd } from './ending.js';
import { follow, judgeSource } from './following-rules.js';
import { closeGap, noteGap } from './gap-rules.js';
import { noteCopies, noteLinks } from './link-rules.js';
import { applyNotice } from './notice-rules.js';
import { reschedule } from './schedule.js';
import { applyStatus, isExactRepeat, judgeStatus, repeatsCurrent, salvageStatus } from './status-rules.js';

export type Effects = Judgement &
  Pick<Draft, 'head' | 'events' | 'dedupeKeys' | 'artifacts' | 'history' | 'answered'>;

export function isUpdate(news: Update | Notice): news is Update {
  return (
    news.kind === 'snapshot' || news.kind === 'status' || news.kind === 'artifact' || news.kind === 'message'
  );
}

/** A notice that only has the rules examine a stored task again. */
export function isReminder({ kind }: Update | Notice): boolean {
  return kind === 'tick' || kind === 'missed' || kind === 'agent-changed';
}

function takeStatus(draft: Draft, update: SnapshotUpdate | StatusUpdate, judgement: Judgement): Judgement {
  if (judgement.verdict !== 'applied') return salvageStatus(draft, update, judgement);
  applyStatus(draft, update);
  return judgement;
}

/**
 * Some agents' GetTask has a task's state but not its content, which comes only in the answer to the open call.
 * Such a fetch must not get ahead of that answer. The call may have died with its process, so the next fetch counts.
 */
function mustWaitForCall({ task, arrival }: Draft, { state, artifacts }: SnapshotUpdate): boolean {
  const isRoutineFetch = arrival.source === 'poll' && !arrival.isSync;
  return task.hasOpenCall === true && isRoutineFetch && isStop(state) && artifacts.length === 0;
}

function applySnapshot(draft: Draft, snapshot: SnapshotUpdate): Judgement {
  const { task, arrival } = draft;
  const status = judgeStatus(draft, snapshot);
  const isNews = status.verdict === 'applied';

  if (isNews && mustWaitForCall(draft, snapshot)) {
    task.hasOpenCall = undefined;
    return stale('the call that is still open may have more to say, so the task is fetched again');
  }
  closeGap(draft, snapshot);

  const overrules = overrulesEnd(draft, snapshot);
  if (overrules && arrival.source === 'response') {
    Object.assign(task, { state: snapshot.state, status: snapshot.status });
    return APPLIED;
  }
  if (arrival.source === 'poll' && isTerminal(snapshot.state)) {
    if (isNews) applyStatus(draft, snapshot);
    if (task.state === snapshot.state || overrules) {
      confirm(draft, snapshot);
      return APPLIED;
    }
    const reason = `the agent now says ${snapshot.state}, but the task had ended as ${task.state}`;
    noteFetchError(draft, 'invalid_response', `The result cannot be confirmed: ${reason}`);
    task.polling.givenUp = true;
    releaseEnd(draft);
    return stale(reason);
  }
  // An ended task never opens again. It is fetched until the agent has ended it too.
  const isContradicted = arrival.isSync === true && isTerminal(task.state);
  if (isContradicted) task.confirmed = task.polling.givenUp = false;
  if (isContradicted || arrival.confirmingMs !== undefined)
    noteFetchError(draft, 'incomplete_answer', `The agent's GetTask still says ${snapshot.state}`);

  const behind = !isNews && !repeatsCurrent(draft, snapshot) && snapshot.state !== 'unknown';
  const artifacts = snapshot.artifacts.map((artifact, index) =>
    applySnapshotArtifact(draft, artifact, arrival.contentKeys[index] as string, behind),
  );
  if (
    snapshot.history.length > task.historyLength ||
    (isNews && task.historyLength > 0 && snapshot.history.length === task.historyLength)
  ) {
    draft.history = snapshot.history;
    task.historyLength = snapshot.history.length;
  }
  if (!behind) task.metadata = snapshot.metadata ?? task.metadata;
  const pieces = [takeStatus(draft, snapshot, status), ...artifacts];
  const first = (verdict: string): Judgement | undefined => pieces.find((piece) => piece.verdict === verdict);
  return first('applied') ?? first('stale') ?? status;
}

function applyMessage(draft: Draft, { message }: MessageUpdate, origin: Origin | undefined): Judgement {
  const { contentKeys, source } = draft.arrival;
  const { task } = draft.head;
  // An agent that answers a reply with a bare message has not moved on: its question is open again.
  if (task && source === 'response') task.replyId = task.hasOpenCall = undefined;
  if (contentKeys.some((key) => draft.hasSeen(key))) return duplicate('this message was applied before');
  draft.dedupeKeys.push(...contentKeys);
  const terms = task ? undefined : (origin?.terms ?? draft.arrival.terms);
  draft.emit('message.received', { message, data: terms?.data, labels: terms?.labels });
  return APPLIED;
}

/** Ties the task to the request that began it, whether the response or a push comes first. */
function bindOrigin(draft: Draft, origin: Origin): void {
  const { task } = draft;
  task.messageId = draft.arrival.messageId;
  task.referenceTaskIds = origin.referenceTaskIds ?? task.referenceTaskIds;
  task.push ??= { mode: 'inline' };
  draft.accept(origin.terms);
}

/** Only once, and under what the task has already, so that a later push undoes no change. */
function takeWebhookTerms(draft: Draft, terms: Terms): void {
  const { task, head } = draft;
  if (task.hasWebhookTerms) return;
  task.hasWebhookTerms = true;
  const { data, labels } = head.about;
  const own = { data, labels, deadlineMs: task.deadlineMs, inputDeadlineMs: task.inputDeadlineMs };
  draft.accept(terms);
  draft.accept(own);
}

function applyUpdate(draft: Draft, update: Update, origin: Origin | undefined): Judgement {
  // If a pushed message names a task, the request is answered by that task and not by the message.
  const isAside = update.kind === 'message' && update.taskId !== undefined && draft.arrival.source === 'push';
  if (origin && !isAside) draft.answered.push(draft.arrival.messageId as string);
  if (update.kind === 'message') return applyMessage(draft, update, origin);

  const { task, arrival } = draft;
  if (origin) bindOrigin(draft, origin);
  if (arrival.terms) takeWebhookTerms(draft, arrival.terms);
  if (arrival.following) follow(draft, arrival.following);
  if (arrival.gap) noteGap(draft, arrival.gap);
  if (arrival.isFromAdk || hasAdkMarks(update.metadata)) task.isFromAdk = true;
  if (arrival.source === 'response') task.hasOpenCall = arrival.opensStream;
  if (task.continuedAs !== undefined) return stale('the task has been continued under another id');
  const refusal = judgeSource(draft, update);
  if (refusal) return refusal;
  if (task.confirmed && !(arrival.isSync && draft.fetchedAfter(task.statusSeq))) {
    const isRepeat =
      update.kind === 'artifact'
        ? wasStored(draft, update.artifact.artifactId)
        : isExactRepeat(draft) || arrival.statusKeys.every((key) => draft.hasSeen(key));
    const judge = isRepeat ? duplicate : stale;
    return judge('the record is confirmed, so nothing changes it');
  }
  if (update.kind === 'snapshot') {
    task.referenceTaskIds ??= update.history[0]?.referenceTaskIds;
    task.prompt ??= promptOf(update.history.find(({ role }) => role === 'user'));
  }

  if (arrival.replyId !== undefined && arrival.replyId === task.replyId)
    task.acceptedReplyId = arrival.replyId;
  if (arrival.source === 'poll') {
    if (task.polling.blocked) task.polling.fruitless = 0;
    task.fetchError = task.polling.blocked = undefined;
  }

  let judgement: Judgement;
  if (update.kind === 'snapshot') judgement = applySnapshot(draft, update);
  else if (update.kind === 'artifact') judgement = applyArtifactUpdate(draft, update);
  else judgement = takeStatus(draft, update, judgeStatus(draft, update));

  if (judgement.verdict === 'applied' || arrival.isSync) noteLinks(draft);
  if (judgement.verdict === 'applied' || arrival.source === 'poll' || arrival.source === 'response') {
    // The agent knows the task after all.
    task.polling.notFound = 0;
    if (task.lostAt !== undefined && !isTerminal(task.state)) task.endedAt = undefined;
    task.lostAt = undefined;
  }
  return judgement;
}

function decide(draft: Draft): Judgement {
  const { arrival, head } = draft;
  const { update } = arrival;
  if (arrival.quarantine !== undefined) return { verdict: 'quarantined', reason: arrival.quarantine };
  if (arrival.receiptKeys.some((key) => draft.hasSeen(key)))
    return duplicate("its sender's id for it was seen before");

  const origin =
    arrival.messageId === undefined ? undefined : draft.circumstances.origins?.get(arrival.messageId);
  const contextId = head.about.contextId ?? origin?.contextId;
  if (contextId !== undefined && update.contextId !== undefined && update.contextId !== contextId) {
    return { verdict: 'quarantined', reason: "its contextId is not the task's" };
  }
  // Not a spread: V8 gives each copy that gains a field a new shape, and compiles its readers again.
  if (head.about.contextId === undefined)
    head.about = Object.assign({}, head.about, { contextId: contextId ?? update.contextId });

  if (update.kind === 'watch' && arrival.terms) takeWebhookTerms(draft, arrival.terms);
  noteCopies(draft);
  if (update.kind === 'tick' && head.task?.heldEnd?.copyUntil !== undefined) releaseEnd(draft);
  if (!isUpdate(update)) return applyNotice(draft, update);
  return applyUpdate(draft, update, head.task?.messageId === undefined ? origin : undefined);
}

/**
 * Polls and timers go on for as long as a task is open, so those that came to nothing leave no receipt.
 * Running one again comes to nothing too. A not-found does not: it is counted.
 */
function needsReceipt({ arrival, events }: Draft): boolean {
  const isCounted = arrival.update.kind === 'fetch-failed' && arrival.update.notFound;
  return events.length > 0 || isCounted || !(arrival.source === 'poll' || isReminder(arrival.update));
}

/** The rules for a task, as one pure function: what is stored and what arrived give what changes. */
export function applyArrival(loaded: Loaded, arrival: KeyedArrival, circumstances: Circumstances): Effects {
  const draft = new Draft(loaded, arrival, circumstances);
  const { verdict, reason } = decide(draft);
  const { head, events, dedupeKeys, artifacts, history, answered } = draft;
  const changed = verdict === 'applied';
  if (needsReceipt(draft)) dedupeKeys.push(...arrival.receiptKeys);
  if (events.length > 0) head.updatedAt = draft.now;
  if (head.task) {
    draft.countIncomplete();
    countConfirmationTry(draft);
    reschedule(draft, changed && !/^(tick|change|cancel-asked)$/.test(arrival.update.kind));
  }
  return { verdict, reason, head, events, dedupeKeys, artifacts, history, answered };
}
