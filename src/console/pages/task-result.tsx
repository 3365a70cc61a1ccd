import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { isWaiting, type Artifact, type Part } from '../../protocol/model.js';
import { draftsOf, filesOf } from '../../tasks/result.js';
import type { TaskRecord } from '../../tasks/records.js';
import { clip, excerpt, plural, shortId } from '../format.js';
import { fileName } from '../ui/download.js';
import { FileList, isFile, type ShownFile } from '../ui/files.js';
import { Card, Fold, Some } from '../ui/layout.js';
import { Parts } from '../ui/parts.js';
import { Empty } from '../ui/states.js';
import { inPageWords } from '../words.js';

function ArtifactView({ artifact, isDraft }: { artifact: Artifact; isDraft: boolean }): VNode {
  const { artifactId, name, description, parts } = artifact;
  const content = (): VNode => (
    <Parts parts={parts} name={clip(name ?? artifactId, 100)} areChunks isResult withoutFiles={!isDraft} />
  );
  return (
    <article class="artifact">
      {name !== undefined && <h3 class="artifact-name">{clip(name, 200)}</h3>}
      {description && <p class="muted">{clip(description, 500)}</p>}
      {isDraft ? <Fold title="A draft of what follows">{content}</Fold> : content()}
    </article>
  );
}

/** Some agents make no artifact, and answer in a message. */
function Said({ task }: { task: TaskRecord }): VNode {
  const { state, status, history, endedAt } = task;
  const message = status.message ?? history.findLast(({ role }) => role === 'agent');
  if (!endedAt)
    return (
      <Empty title="None so far">
        {isWaiting(state) ? 'The task is waiting for an answer.' : excerpt(status.message, 300)}
      </Empty>
    );
  // Why a task did not complete stands at the top of its page.
  if (!message || state !== 'completed') return <Empty title="The task ended with no result" />;
  return (
    <article class="artifact">
      <h3 class="artifact-name">The agent’s last message</h3>
      <Parts parts={message.parts} name="result" isResult withoutFiles />
    </article>
  );
}

/** A file with no name of its own gets its artifact's. */
function filesIn(task: TaskRecord): ShownFile[] {
  const names = new Map<Part | undefined, string>(
    task.artifacts.flatMap(({ name, artifactId, parts }) =>
      parts.filter(isFile).map((part) => [part, name ?? artifactId] as const),
    ),
  );
  return filesOf(task).map((chunks, place) => ({
    chunks,
    place,
    name: fileName(chunks[0] ?? {}, clip(names.get(chunks[0]) ?? 'result', 100), 'bin'),
  }));
}

export function Result({ task }: { task: TaskRecord }): VNode {
  const { artifacts, endedAt, state, missing, taskId } = task;
  const drafts = draftsOf(task);
  // While a task is open, a file in its last message is part of a question or of its progress.
  const files = useMemo(() => (endedAt || artifacts.length > 0 ? filesIn(task) : []), [task]);
  const shown = artifacts.filter(
    ({ parts, description }) => description || parts.length === 0 || !parts.every(isFile),
  );
  const progress = !endedAt ? 'so far' : state !== 'completed' && 'may be unfinished';
  const notes =
    artifacts.length > 0 ? [artifacts.length > 1 && plural(artifacts.length, 'artifact'), progress] : [];
  return (
    <Card title="Result" note={notes.filter(Boolean).join(' · ')}>
      {missing && (
        <div class="notice bad">This result is incomplete. {inPageWords(clip(missing.message, 500))}.</div>
      )}
      {files.length > 0 && <FileList files={files} zipName={`${shortId(taskId).replace('…', '-')}.zip`} />}
      {artifacts.length === 0 && <Said task={task} />}
      <Some of={shown} step={10}>
        {(artifact) => (
          <ArtifactView
            key={artifact.artifactId}
            artifact={artifact}
            isDraft={drafts.has(artifact.artifactId)}
          />
        )}
      </Some>
    </Card>
  );
}

export function TaskHistory({ history }: Pick<TaskRecord, 'history'>): VNode | null {
  if (history.length === 0) return null;
  return (
    <Card title="History" note="as the agent reports it">
      <ol class="history">
        <Some of={history} step={20}>
          {({ role, parts }) => (
            <li>
              <span class="muted">{role === 'user' ? 'You' : 'Agent'}</span>
              <Parts parts={parts} name="message" step={3} maxCharacters={2000} isAside />
            </li>
          )}
        </Some>
      </ol>
    </Card>
  );
}
