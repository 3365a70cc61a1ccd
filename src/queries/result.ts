import { isDraft, isInternal, toolCallsIn } from '../client/quirks.js';
import type { Part, TaskStatus } from '../protocol/model.js';
import { textOf } from '../protocol/text.js';
import { isObject } from '../support/objects.js';
import type { TaskRecord } from '../tasks/records.js';

export interface TaskResult {
  /** Each artifact's text, with a line break between artifacts. */
  text: string;
  /** The values of the data parts. */
  data: unknown[];
  /** The parts that have `raw` or `url`. */
  files: Part[];
}

type Said = Partial<Pick<TaskRecord, 'artifacts' | 'history'>> & { status?: TaskStatus };

const shown = (parts: Part[] = []): Part[] => parts.filter((part) => !isInternal(part) && part.text !== '');

function fromArtifacts({ artifacts = [] }: Said): Part[][] {
  return artifacts
    .filter((artifact, index) => !isDraft(artifact, artifacts.slice(index + 1)))
    .map(({ parts }) => shown(parts))
    .filter((parts) => parts.length > 0);
}

function fromHistory({ history = [] }: Said): Part[] {
  return shown(history.findLast(({ role, parts }) => role === 'agent' && shown(parts).length > 0)?.parts);
}

/**
 * A task's answer, wherever its agent put it: in the artifacts, else in the last status's message, else in its
 * last message. A model's thoughts, tool calls and drafts are left out.
 *
 * @example
 * 'task.completed': ({ task }) => console.log(resultOf(task).text)
 */
export function resultOf(task: Pick<TaskRecord, 'artifacts' | 'status' | 'history'>): TaskResult {
  const places = [fromArtifacts(task), [shown(task.status.message?.parts)], [fromHistory(task)]];
  const pieces = places.find(([first = []]) => first.length > 0) ?? [];
  const parts = pieces.flat();
  return {
    text: pieces
      .map((each) => textOf({ parts: each }))
      .filter(Boolean)
      .join('\n'),
    data: parts.filter(({ data }) => data !== undefined).map(({ data }) => data),
    files: parts.filter(({ raw, url }) => raw !== undefined || url !== undefined),
  };
}

/** The wording of a question that was asked as data. */
function wordingIn(value: unknown): string | undefined {
  if (!isObject(value)) return undefined;
  const named = ['question', 'message', 'prompt', 'text', 'hint']
    .map((name) => value[name])
    .find((each) => typeof each === 'string' && each !== '');
  return (named as string | undefined) ?? Object.values(value).map(wordingIn).find(Boolean);
}

/**
 * A question as text, wherever its agent put it. One that was asked as data, with no wording in it, is given as JSON.
 *
 * @example
 * 'task.input-required': async (event) => inbox.reply(event, await askUser(questionOf(event)))
 */
export function questionOf(eventOrTask: Said & { task?: Said }): string {
  const task = eventOrTask.task ?? eventOrTask;
  const message = eventOrTask.status?.message ?? task.status?.message;
  const parts = shown(message?.parts);
  const asData = [
    ...toolCallsIn(message),
    ...parts.flatMap(({ data }) => (data === undefined ? [] : [data])),
  ];
  return (
    textOf({ parts }) ||
    asData.map((value) => wordingIn(value) ?? JSON.stringify(value)).join('\n') ||
    textOf({ parts: fromArtifacts(task).at(-1) ?? fromHistory(task) })
  );
}
