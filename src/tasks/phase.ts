// A task's phase. Nothing else defines when a task is over.
//
//   open        The agent is working, or waits for input.
//   confirming  The agent has reported an end. The terminal event is held until a fetch confirms the result,
//               and its linked files are copied.
//   ended       The event has gone out: a terminal one, `task.continued` or `task.lost`. A fetch, a copy or a timer is still due.
//   settled     It has ended, and nothing is due.
//
// A task that cannot be fetched skips `confirming`, and a continued one is settled at once. A lost task is `ended`
// for as long as it is polled. It alone can be `open` or `confirming` again, when there is news of it.
// Late parts or a `sync` can take any task from `settled` back to `ended`.
import { isTerminal, type TaskState } from '../protocol/model.js';
import type { EventType } from './events.js';

/** The fields of a task's head that decide its phase. */
interface Progress {
  endedAt?: number;
  heldEnd?: object;
  polling: { at?: number };
  timerAt?: number;
  copying?: object;
}

export type Phase = 'open' | 'confirming' | 'ended' | 'settled';

export function phaseOf({ endedAt, heldEnd, polling, timerAt, copying }: Progress): Phase {
  if (endedAt === undefined) return 'open';
  if (heldEnd) return 'confirming';
  return polling.at === undefined && timerAt === undefined && !copying ? 'settled' : 'ended';
}

/** Whether the task's ending has been emitted. Until then, all that users see calls the task open. */
export function isOver(task: Progress): boolean {
  const phase = phaseOf(task);
  return phase === 'ended' || phase === 'settled';
}

/** When the task ended, once it is over. */
export function overSince(task: Progress): number | undefined {
  return isOver(task) ? task.endedAt : undefined;
}

/** Whether the agent is done with the task for good, even if the end is still being confirmed. A lost task may go on. */
export function isFinal({ state, continuedAs }: { state: TaskState; continuedAs?: string }): boolean {
  return isTerminal(state) || continuedAs !== undefined;
}

/** Whether this event ends its task for good. `task.lost` does not. */
export function isFinalEvent(type: EventType): boolean {
  return /^task\.(completed|failed|canceled|rejected|continued)$/.test(type);
}
