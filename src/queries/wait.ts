import { requireTask } from '../agents/task-refs.js';
import { requestError, RequestError } from '../requests/errors.js';
import { requireRequest, targetSchema } from '../requests/find.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { validate } from '../support/validate.js';
import { taskSubject } from '../tasks/arrival.js';
import { openQuestion, type Head } from '../tasks/head.js';
import { phaseOf } from '../tasks/phase.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';
import { toTaskRecord } from '../tasks/views.js';
import { waitUntil, type WaitOptions } from './wait-until.js';

/** Wait until the task `subject` ends or asks a question: after the event `afterSeq`, if that is given. */
interface Watched {
  subject: string;
  afterSeq?: number;
}

/** Undefined while the request has no task yet. */
async function resolve(
  runtime: Runtime,
  target: TaskRef & { messageId?: string },
): Promise<Watched | undefined> {
  if (target.messageId === undefined) return { subject: (await requireTask(runtime, target)).subject };
  const { record, afterSeq } = await requireRequest(runtime, target.agent, target.messageId);
  if (record.status === 'failed') throw requestError(record);
  if (record.message) {
    throw new RequestError(
      'direct_message',
      'The agent answered with a message, not a task; it is in request.message',
      record,
    );
  }
  if (record.status === 'pending' || record.status === 'queued' || record.taskId === undefined)
    return undefined;
  return { subject: taskSubject(record.agent, record.taskId), afterSeq };
}

function hasStopped(head: Head | undefined, afterSeq: number | undefined): boolean {
  if (!head?.task) return false;
  const { stopSeq = 0, lostAt } = head.task;
  if (lostAt !== undefined) throw new InboxError('task_lost', 'The agent no longer knows this task');
  const phase = phaseOf(head.task);
  // Even if it has asked a question since the request: its record would show an end without the result.
  if (phase === 'confirming') return false;
  if (afterSeq !== undefined) return stopSeq > afterSeq;
  return phase !== 'open' || openQuestion(head) !== undefined;
}

export async function waitFor(
  runtime: Runtime,
  target: TaskRef & { messageId?: string },
  options: WaitOptions = {},
): Promise<TaskRecord> {
  validate(targetSchema, target);
  const { subjects } = runtime.store;
  const task = await waitUntil(runtime, options, async (onTask) => {
    for (let watched = await resolve(runtime, target); watched;) {
      const { subject, afterSeq } = watched;
      onTask(subject);
      const head = await subjects.head(subject);
      const continuedAs = head?.task?.continuedAs;
      if (continuedAs === undefined) {
        if (!hasStopped(head, afterSeq)) return undefined;
        // The task may have moved on since its head was read.
        const whole = await subjects.readTask(subject, true);
        return whole.head && hasStopped(whole.head, afterSeq) ? toTaskRecord(whole.head, whole) : undefined;
      }
      watched = {
        subject: taskSubject(target.agent, continuedAs),
        afterSeq: afterSeq === undefined ? undefined : 0,
      };
    }
    return undefined;
  });
  if (task) return task;
  throw new InboxError(
    'wait_timeout',
    `The task has neither ended nor asked anything within ${options.timeoutMs} ms`,
  );
}
