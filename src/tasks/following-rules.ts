// Which source a task is followed by. It has one source of chunks at a time, so that none is doubled.
import { isWaiting, type ArtifactUpdate, type Part, type Update } from '../protocol/model.js';
import type { Following, Notice } from './arrival.js';
import { Draft, stale, type Judgement } from './draft.js';
import type { TaskHead } from './head.js';
import { phaseOf } from './phase.js';
import type { PushSetup } from './records.js';

const UNPROVEN = 'No push of this agent has reached PUBLIC_URL yet';

/** A place in an artifact that does not depend on how the agent splits its text into parts. */
export function lengthOf(parts: Part[]): number {
  return parts.reduce((length, { text }) => length + (text?.length ?? 1), 0);
}

export function follow({ task }: Draft, { push, unproven, stream, offeredUrl }: Following): void {
  task.offeredUrl ??= offeredUrl;
  task.unproven = unproven;
  if (task.push?.mode === 'streaming') return;
  task.push = push;
  task.stream = stream ? 'wanted' : undefined;
}

/** Whether the task has a webhook, but nothing shows that its pushes arrive. */
export function awaitsFirstPush(task: TaskHead): boolean {
  return (
    task.unproven === true &&
    !task.pushed &&
    (task.push?.mode === 'inline' || task.push?.mode === 'registered')
  );
}

/** How the task is followed and why, as its record says it. */
export function describeFollowing(task: TaskHead): PushSetup | undefined {
  const { push } = task;
  if (!push || !awaitsFirstPush(task)) return push;
  return {
    ...push,
    reason: [push.reason, `${UNPROVEN}, so the task is polled too`].filter(Boolean).join('. '),
  };
}

/** No stream is held for a task that waits for input, or that pushes have reached first. */
export function wantsStream(task: TaskHead): boolean {
  const isAgentsTurn =
    !isWaiting(task.state) || (task.replyId !== undefined && task.acceptedReplyId === task.replyId);
  return (
    task.stream !== undefined &&
    phaseOf(task) === 'open' &&
    isAgentsTurn &&
    (task.streamed === true || !task.pushed)
  );
}

/**
 * An agent that has two webhooks for a task, as after `watch`, pushes each chunk to both. The first to bring one
 * supplies them. If it then falls silent, fetches do; so an agent that cannot be fetched has all its chunks count.
 */
function judgeWebhook({ task, arrival, canFetch }: Draft, update: ArtifactUpdate): Judgement | undefined {
  task.chunksFrom ??= arrival.webhookId;
  if (!update.append || !canFetch || task.confirmed || task.chunksFrom === arrival.webhookId)
    return undefined;
  task.polling.urgent = true;
  return stale("another webhook supplies this task's chunks");
}

/** Notes which source has spoken. Returns a judgement if this update is not that source's to make. */
export function judgeSource(draft: Draft, update: Update): Judgement | undefined {
  const { task, arrival } = draft;
  if (arrival.source === 'push') {
    task.pushed = true;
    if (update.kind !== 'artifact') return undefined;
    if (!task.streamed) return judgeWebhook(draft, update);
    if (task.stream !== 'open' && !task.hasOpenCall) task.polling.urgent = true;
    return stale("a stream has supplied this task's chunks");
  }
  if (arrival.source !== 'stream') return undefined;
  if (task.pushed && !task.streamed) return stale("pushes supply this task's chunks");
  if (task.stream === undefined && !task.hasOpenCall) return undefined;
  if (task.push?.mode !== 'streaming')
    task.push = { mode: 'streaming', reason: awaitsFirstPush(task) ? UNPROVEN : task.push?.reason };
  task.stream &&= 'open';
  task.streamed = true;
  return undefined;
}

export function noteStreamDown({ task }: Draft, { reason, lasting }: Notice & { kind: 'stream-down' }): void {
  if ((task.stream === undefined && !task.hasOpenCall) || phaseOf(task) !== 'open') return;
  task.stream = lasting ? undefined : task.stream && 'wanted';
  if (lasting) task.hasOpenCall = undefined;
  task.polling.urgent = true;
  const { mode = 'polling' } = task.push ?? {};
  if (lasting && (mode === 'streaming' || mode === 'polling'))
    task.push = { mode: 'polling', reason: `Its stream could not be held. ${reason}` };
}
