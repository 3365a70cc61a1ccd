import type { TaskState, TaskStatus } from '../protocol/model.js';
import { comparableTime } from '../protocol/timestamp.js';
import { fingerprint } from '../support/ids.js';
import type { StatusMark } from './head.js';

// One status can reach us in several forms: a push has all of it, while a response or a fetch may leave
// out its timestamp or its message. A mark holds what the forms can be compared by.

const FIELDS = ['time', 'messageId', 'said'] as const;

export function markOf({ state, status }: { state: TaskState; status: TaskStatus }): StatusMark {
  const { timestamp, message } = status;
  return {
    state,
    time: comparableTime(timestamp),
    messageId: message?.messageId,
    said: message && fingerprint(message.parts),
  };
}

/** Nothing that both have differs. */
export function mayBeSame(a: StatusMark, b: StatusMark): boolean {
  return a.state === b.state && FIELDS.every((field) => (a[field] ?? b[field]) === (b[field] ?? a[field]));
}

/** They also share a timestamp or a message id. */
export function isSurelySame(a: StatusMark, b: StatusMark): boolean {
  return mayBeSame(a, b) && Boolean((a.time && b.time) || (a.messageId && b.messageId));
}

/** `later` says nothing that `current` does not. Some agents build their status anew, with new stamps, for each call. */
export function saysTheSame(later: StatusMark, current: StatusMark): boolean {
  return later.state === current.state && (later.said ?? current.said) === current.said;
}
