// Reads what has come of a send. `tasks/outcomes.ts` has the rules.
import type { Runtime } from '../runtime.js';
import { currentQuestion } from '../tasks/head.js';
import { newOutcome, outcomeOfRequest, outcomeOfTask, type Outcome } from '../tasks/outcomes.js';
import { isOver } from '../tasks/phase.js';
import type { RequestRecord, TaskResult } from '../tasks/records.js';
import { latestTask } from './find.js';

const NO_CONTENT: TaskResult = { text: '', data: [], files: [] };

export interface OutcomeReading {
  /** False leaves out the result, which can be large. */
  content?: boolean;
  /** Is told of the task's subject before that is read, so that a wait can listen for it. */
  onTask?: (subject: string) => void;
}

export async function readOutcome(
  runtime: Runtime,
  record: RequestRecord,
  { content = true, onTask }: OutcomeReading = {},
): Promise<Outcome> {
  const { subjects, requests } = runtime.store;
  const own = outcomeOfRequest(record);
  if (own) return newOutcome(record, { ...own, taskId: record.taskId, ...(!content && NO_CONTENT) });
  const { taskId, subject, head } = await latestTask(runtime, record.agent, record.taskId as string);
  onTask?.(subject);
  const question = head?.task && currentQuestion(head.task);
  const isWorking = head?.task !== undefined && !isOver(head.task) && question === undefined;
  const task = await subjects.task(subject, content && !isWorking);
  // It has moved on between the two reads, and may need its content now.
  const hasStopped = task?.endedAt !== undefined || task?.openQuestion !== undefined;
  if (task?.continuedAs !== undefined || (isWorking && hasStopped))
    return readOutcome(runtime, record, { content, onTask });
  const asked = task?.openQuestion ?? question;
  const reply = asked === undefined ? undefined : await requests.answerTo(subject, asked);
  const fields = task ? outcomeOfTask(task, reply?.record) : ({ state: 'open' } as const);
  return newOutcome(record, { ...fields, taskId, ...(!content && NO_CONTENT) });
}
