// The readers that users call. They take the official SDK's objects too, which would otherwise read as empty.
import type { Message as SdkMessage, Part as SdkPart, Task as SdkTask } from '@a2a-js/sdk';
import type { Part } from '../protocol/model.js';
import { fromSdkPart, readSdkMessage, readSdkTask } from '../protocol/sdk-objects.js';
import * as text from '../protocol/text.js';
import { InboxError } from '../support/errors.js';
import { isObject } from '../support/objects.js';
import type { TaskResult } from './records.js';
import * as result from './result.js';

type WithContent = Parameters<typeof result.resultOf>[0];
type Asking = Parameters<typeof result.questionOf>[0];

/** The inbox's events have an `id` too, but also an `agent`. */
function asRecord<Ours>(given: Ours | SdkTask | SdkMessage): Ours | WithContent {
  if (!isObject(given)) throw new InboxError('invalid_input', 'task: must be a task, or a message');
  if ('parts' in given) return { status: { message: readSdkMessage(given) }, artifacts: [], history: [] };
  return 'id' in given && !('agent' in given) ? readSdkTask(given) : (given as Ours);
}

/**
 * A task's answer, wherever its agent put it: in the artifacts, else in the last status's message, else in its
 * last message. A model's thoughts, tool calls and drafts are left out. Throws `result_incomplete` while the
 * record has `missing`, so a handler that calls this is retried until the result is whole.
 * It also takes what the official SDK's `sendMessage` and `getTask` give.
 *
 * @example
 * 'task.completed': ({ task }) => console.log(resultOf(task).text)
 */
export function resultOf(
  task: WithContent | SdkTask | SdkMessage,
  options?: result.ResultOptions,
): TaskResult {
  return result.resultOf(asRecord<WithContent>(task), options);
}

/**
 * A question as text, wherever its agent put it. One that was asked as data, with no wording in it, is given as JSON.
 *
 * @example
 * 'task.input-required': async (event) => inbox.reply(event, await askUser(questionOf(event)))
 */
export function questionOf(eventOrTask: Asking | SdkTask | SdkMessage): string {
  return result.questionOf(asRecord<Asking>(eventOrTask));
}

/**
 * The text of a message, with a line break between its parts, or of an artifact, with nothing between its chunks.
 * Other parts are left out.
 *
 * @example
 * const question = textOf(event.status.message);
 */
export function textOf(content: { parts: (Part | SdkPart)[] } | undefined): string {
  return text.textOf(content && { ...content, parts: content.parts.map(fromSdkPart) as Part[] });
}
