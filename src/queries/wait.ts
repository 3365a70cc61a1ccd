import { z } from 'zod';
import { requireTask } from '../agents/task-refs.js';
import { isOutage } from '../redis/connection/outage.js';
import { requestError, RequestError } from '../requests/errors.js';
import type { Runtime } from '../runtime.js';
import { backoff } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { Notifier } from '../support/async.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import { taskSubject } from '../tasks/arrival.js';
import { openQuestion, type Head } from '../tasks/head.js';
import { phaseOf } from '../tasks/phase.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';
import { toTaskRecord } from '../tasks/views.js';

export interface WaitOptions {
  /** Throws `wait_timeout` after this long. By default there is no limit. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

const targetSchema = z.object({ agent: nameSchema, messageId: idSchema.optional() });
const optionsSchema = z.strictObject({
  timeoutMs: z.number().min(0).optional(),
  signal: z.custom<AbortSignal>().optional(),
});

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
  const stored = await runtime.store.requests.find(target.agent, target.messageId);
  if (!stored)
    throw new InboxError('not_found', `The inbox has no such request to the agent "${target.agent}"`);
  const { record, afterSeq } = stored;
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
  const { timeoutMs = Infinity, signal } = validate(optionsSchema, options);
  const { subjects } = runtime.store;
  const deadline = performance.now() + timeoutMs;
  const notifier = new Notifier();
  let listeningTo: string | undefined;
  let stopListening: (() => void) | undefined;

  const readIfStopped = async (): Promise<TaskRecord | undefined> => {
    for (let watched = await resolve(runtime, target); watched;) {
      const { subject, afterSeq } = watched;
      if (subject !== listeningTo) {
        stopListening?.();
        [listeningTo, stopListening] = [subject, subjects.onStop(subject, notifier.notify)];
      }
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
  };

  signal?.addEventListener('abort', notifier.notify);
  try {
    for (let reads = 1; ; reads += 1) {
      signal?.throwIfAborted();
      const task = await readIfStopped().catch((error: unknown) => {
        // A wait of hours must outlast a restart of Redis.
        if (!isOutage(error)) throw error;
      });
      if (task) return task;
      const left = deadline - performance.now();
      if (left <= 0)
        throw new InboxError(
          'wait_timeout',
          `The task has neither ended nor asked anything within ${timeoutMs} ms`,
        );
      // Until the request has a task, there is no signal to wait for.
      const { pollMs } = TIMINGS.readers;
      const pauseMs = stopListening ? pollMs : backoff(reads, { ...TIMINGS.runner.wait, maxMs: pollMs });
      await notifier.wait(Math.min(left, pauseMs));
    }
  } finally {
    signal?.removeEventListener('abort', notifier.notify);
    stopListening?.();
  }
}
