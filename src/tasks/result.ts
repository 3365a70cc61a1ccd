import { groupChunks, joinChunks } from '../protocol/files.js';
import type { Artifact, Part } from '../protocol/model.js';
import { chunksText, linesText } from '../protocol/text.js';
import { findDrafts } from '../protocol/vendors/drafts.js';
import { isInterrupt, isStockEnding } from '../protocol/vendors/langgraph.js';
import { hasAdkMarks, isInternal } from '../protocol/vendors/marks.js';
import { describe, vendorQuestionsIn } from '../protocol/vendors/questions.js';
import { InboxError } from '../support/errors.js';
import { isObject } from '../support/objects.js';
import type { TaskRecord, TaskResult } from './records.js';

export interface ResultOptions {
  /** Gives what there is of a result that is known to lack content, in place of `result_incomplete`. */
  partial?: boolean;
}

type Said = Partial<
  Pick<
    TaskRecord,
    'taskId' | 'contextId' | 'status' | 'artifacts' | 'history' | 'metadata' | 'drafts' | 'missing'
  >
>;

const shown = (parts: Part[] = []): Part[] => parts.filter((part) => !isInternal(part) && part.text !== '');

const isMarked = ({ metadata, parts }: Artifact): boolean =>
  hasAdkMarks(metadata) || parts.some((part) => hasAdkMarks(part.metadata));

/** The ids of the artifacts that are only drafts. A record that lists none may still bear Google ADK's marks. */
export function draftsOf({ drafts, metadata, artifacts = [] }: Said): Set<string> {
  return new Set(drafts ?? (hasAdkMarks(metadata) || artifacts.some(isMarked) ? findDrafts(artifacts) : []));
}

function fromArtifacts(task: Said): Part[][] {
  const drafts = draftsOf(task);
  return (task.artifacts ?? [])
    .filter((artifact) => !drafts.has(artifact.artifactId) && !isInterrupt(artifact))
    .map(({ parts }) => shown(parts))
    .filter((parts) => parts.length > 0);
}

function fromHistory({ history = [] }: Said): Part[] {
  return shown(history.findLast(({ role, parts }) => role === 'agent' && shown(parts).length > 0)?.parts);
}

type WithContent = Said & Pick<TaskRecord, 'artifacts' | 'status' | 'history'>;

/** The answer of a task that has none in its artifacts. */
function fromMessages(task: WithContent): Part[] {
  const { message } = task.status;
  const said = isStockEnding(task, message) ? [] : shown(message?.parts);
  return said.length > 0 ? said : fromHistory(task);
}

/** The files of a task's result, each as its chunks. A message's parts each stand by themselves. */
export function filesOf(task: WithContent): Part[][] {
  const artifacts = fromArtifacts(task);
  return (artifacts.length > 0 ? artifacts : fromMessages(task).map((part) => [part])).flatMap(groupChunks);
}

export function requireWhole({ missing }: Said, { partial = false }: ResultOptions): void {
  if (missing && !partial)
    throw new InboxError(
      'result_incomplete',
      `The result lacks content. ${missing.message}. To read what there is, ask for a partial result.`,
    );
}

/** A record's answer. `readers.ts` has the rules, on the function that users call. */
export function resultOf(task: WithContent, options: ResultOptions = {}): TaskResult {
  requireWhole(task, options);
  const artifacts = fromArtifacts(task);
  const parts = artifacts.length > 0 ? artifacts.flat() : fromMessages(task);
  return {
    text: artifacts.length > 0 ? artifacts.map(chunksText).filter(Boolean).join('\n') : linesText(parts),
    data: parts.filter(({ data }) => data !== undefined).map(({ data }) => data),
    files: filesOf(task).map(joinChunks),
  };
}

/** The question of a record or an event, as text. */
export function questionOf(eventOrTask: Said & { task?: Said }): string {
  const task = eventOrTask.task ?? eventOrTask;
  const message = eventOrTask.status?.message ?? task.status?.message;
  const parts = shown(message?.parts);
  const texts = parts.flatMap(({ text }) => text ?? []);
  const asked = vendorQuestionsIn(message).map(({ wording }) => wording);
  const asData = parts.filter(({ data }) => data !== undefined).map(({ data }) => describe(data));
  const interrupts = task.artifacts?.findLast(isInterrupt)?.parts ?? [];
  return (
    [...texts, ...asked.filter((wording) => !texts.some((text) => text.includes(wording)))].join('\n') ||
    asData.join('\n') ||
    interrupts.map(({ data }) => describe(isObject(data) ? data.value : data)).join('\n') ||
    chunksText(fromArtifacts(task).at(-1) ?? []) ||
    linesText(fromHistory(task))
  );
}
