// Reads an answer to `ListTasks`.
import { tidy } from '../protocol/fields.js';
import type { SnapshotUpdate } from '../protocol/model.js';
import { isObject } from '../support/objects.js';
import { toUpdate } from './answers.js';
import { CallError } from './errors.js';

/** The most that A2A lets a page have. */
export const PAGE_SIZE = 100;

export interface TaskPage {
  tasks: SnapshotUpdate[];
  nextPageToken: string | undefined;
}

/** A task that cannot be read is left out, since it is most likely someone else's. */
export function toTaskPage(result: unknown): TaskPage {
  // An empty list may be left out altogether.
  const { tasks = [], nextPageToken } = (isObject(result) ? tidy(result) : { tasks: null }) as Record<
    string,
    unknown
  >;
  if (!Array.isArray(tasks))
    throw new CallError('invalid_response', 'unknown', "The agent's answer is not a list of tasks");
  const read = (task: unknown): SnapshotUpdate[] => {
    try {
      return [toUpdate({ task }) as SnapshotUpdate];
    } catch {
      return [];
    }
  };
  return {
    tasks: tasks.flatMap(read),
    nextPageToken: typeof nextPageToken === 'string' && nextPageToken !== '' ? nextPageToken : undefined,
  };
}
