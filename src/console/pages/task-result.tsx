import type { VNode } from 'preact';
import { isTerminal, isWaiting, type Artifact } from '../../protocol/model.js';
import { draftsOf } from '../../tasks/result.js';
import type { TaskRecord } from '../../tasks/records.js';
import { clip, excerpt, plural } from '../format.js';
import { Card, Fold, Some } from '../ui/layout.js';
import { Parts } from '../ui/parts.js';
import { Empty } from '../ui/states.js';

function ArtifactView({ artifact, isDraft }: { artifact: Artifact; isDraft: boolean }): VNode {
  const { artifactId, name, description, parts } = artifact;
  const content = (): VNode => (
    <Parts parts={parts} name={clip(name ?? artifactId, 100)} areChunks isResult />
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
  if (!message || !isTerminal(state)) return <Empty title="The task ended with no result" />;
  return (
    <article class="artifact">
      <h3 class="artifact-name">The agent’s last message</h3>
      <Parts parts={message.parts} name="result" isResult />
    </article>
  );
}

export function Result({ task }: { task: TaskRecord }): VNode {
  const { artifacts, endedAt, state } = task;
  const drafts = draftsOf(task);
  const progress = !endedAt ? 'so far' : state !== 'completed' && 'may be unfinished';
  const notes =
    artifacts.length > 0 ? [artifacts.length > 1 && plural(artifacts.length, 'artifact'), progress] : [];
  return (
    <Card title="Result" note={notes.filter(Boolean).join(' · ')}>
      {artifacts.length === 0 && <Said task={task} />}
      <Some of={artifacts} step={10}>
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
              <Parts parts={parts} name="message" step={3} maxCharacters={2000} />
            </li>
          )}
        </Some>
      </ol>
    </Card>
  );
}
