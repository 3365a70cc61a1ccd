import type { VNode } from 'preact';
import type { Artifact } from '../../protocol/model.js';
import type { DeliveryProgress } from '../../subscribers/types.js';
import type { PushSetup } from '../../tasks/records.js';
import { hasCode } from '../data/api.js';
import { useAction, useResource } from '../data/hooks.js';
import { loadStory, type TaskStory } from '../data/task-story.js';
import { clip, count, duration, excerpt, momentOf, plural, shortId } from '../format.js';
import { pageUrl } from '../router.js';
import { Card, Facts, Page, Some } from '../ui/layout.js';
import { Ago, Badge, LabelLinks, StateBadges } from '../ui/marks.js';
import { Json, Parts } from '../ui/parts.js';
import { Empty, Loaded, Problem } from '../ui/states.js';
import { Question, TaskActions } from './task-actions.js';
import { TaskTimeline } from './task-timeline.js';

const PUSH_MODES: Record<PushSetup['mode'], string> = {
  inline: 'By push',
  registered: 'By push, registered apart',
  streaming: 'By stream',
  polling: 'By polling',
};

function confirmation({ task, canCall }: TaskStory): string {
  if (task.confirmed) return 'Yes. It equals the agent’s own record.';
  if (task.lostAt) return 'No. The agent no longer knows the task.';
  if (task.fetchError) return `No. ${task.fetchError.message}`;
  if (!canCall) return 'No. The agent has no URL to ask.';
  return task.endedAt ? 'Not yet. The agent has not vouched for this end.' : 'Not until the task ends.';
}

function Details({ story }: { story: TaskStory }): VNode {
  const { agent, taskId, contextId, referenceTaskIds, labels, push, data, metadata, createdAt } = story.task;
  return (
    <Card title="Details">
      <Facts
        facts={{
          Task: <code>{taskId}</code>,
          Context: contextId && (
            <a class="id" href={pageUrl.conversation(agent, contextId)}>
              {contextId}
            </a>
          ),
          Refines: referenceTaskIds?.slice(0, 20).map((id) => (
            <a key={id} class="id" href={pageUrl.task(agent, id)}>
              {shortId(id)}{' '}
            </a>
          )),
          Started: momentOf(createdAt),
          Confirmed: confirmation(story),
          Updates: push && [PUSH_MODES[push.mode], push.reason].filter(Boolean).join('. '),
          Labels: Object.keys(labels).length > 0 && <LabelLinks labels={labels} />,
          'Your data': data !== undefined && <Json value={data} name="data" maxCharacters={1000} />,
          Metadata: Object.keys(metadata).length > 0 && (
            <Json value={metadata} name="metadata" maxCharacters={1000} />
          ),
        }}
      />
    </Card>
  );
}

function Artifacts({ artifacts }: { artifacts: Artifact[] }): VNode {
  return (
    <Card title="Artifacts" note={artifacts.length > 1 && count(artifacts.length)}>
      {artifacts.length === 0 && <Empty title="None so far" />}
      <Some of={artifacts} step={10}>
        {({ artifactId, name = artifactId, description, parts }) => (
          <article key={artifactId} class="artifact">
            <h3>{clip(name, 200)}</h3>
            {description && <p class="muted">{clip(description, 500)}</p>}
            <Parts parts={parts} name={clip(name, 100)} />
          </article>
        )}
      </Some>
    </Card>
  );
}

function Standing({ delivery }: { delivery: DeliveryProgress }): VNode {
  const { doneSeq, lastSeq, attempts, deadSeqs } = delivery;
  if (deadSeqs.length > 0) return <Badge tone="bad">{plural(deadSeqs.length, 'dead letter')}</Badge>;
  if (attempts.length > 0) return <Badge tone="warn">Retrying</Badge>;
  return doneSeq < lastSeq ? <Badge tone="busy">Behind</Badge> : <Badge tone="good">Caught up</Badge>;
}

function Deliveries({ deliveries }: { deliveries: DeliveryProgress[] }): VNode {
  return (
    <Card title="Subscribers">
      {deliveries.length === 0 && <Empty title="None was registered at the time" />}
      <ul class="rows">
        {deliveries.map((delivery) => (
          <li key={delivery.subscriber}>
            <div>
              <a href={pageUrl.subscribers({ subscriber: delivery.subscriber })}>{delivery.subscriber}</a>
              <small>
                Done with {count(delivery.doneSeq)} of {plural(delivery.lastSeq, 'event')}
              </small>
            </div>
            <Standing delivery={delivery} />
          </li>
        ))}
      </ul>
    </Card>
  );
}

function Summary({ story: { task } }: { story: TaskStory }): VNode {
  const { agent, confirmed, createdAt, updatedAt, endedAt } = task;
  return (
    <>
      <StateBadges task={task} />
      {endedAt && (
        <Badge tone={confirmed ? 'good' : 'plain'}>{confirmed ? 'Confirmed' : 'Unconfirmed'}</Badge>
      )}
      <span>
        <a href={pageUrl.agent(agent)}>{agent}</a> · {endedAt ? 'ended' : 'updated'}{' '}
        <Ago at={endedAt ?? updatedAt} />
        {endedAt && endedAt > createdAt && `, after ${duration(Date.parse(endedAt) - Date.parse(createdAt))}`}
      </span>
    </>
  );
}

export function TaskPage({ agent, taskId }: { agent: string; taskId: string }): VNode {
  const resource = useResource<TaskStory>(taskId, (last) => loadStory(agent, taskId, last));
  const sync = useAction();
  const { data: story, error } = resource;
  const opening =
    story?.requests.find(({ inReplyTo }) => !inReplyTo) ??
    story?.task.history.find(({ role }) => role === 'user');

  return (
    <Page
      title={excerpt(opening, 100) || `Task ${shortId(taskId)}`}
      trail={[
        ['Tasks', pageUrl.tasks()],
        ['Conversation', pageUrl.conversation(agent, story?.task.contextId)],
      ]}
      summary={story && <Summary story={story} />}
      actions={story?.canCall && <TaskActions task={story.task} sync={sync} />}
    >
      <Problem error={sync.error} />
      {hasCode(error, 'not_found') ? (
        <Empty title="The inbox has no such task">
          It may have been erased, or have expired. If it has only just begun, it will appear here.
        </Empty>
      ) : (
        <Loaded from={resource}>
          {(story) => (
            <div class="columns">
              <div class="stack">
                <Question story={story} />
                <TaskTimeline story={story} />
              </div>
              <div class="stack">
                <Artifacts artifacts={story.task.artifacts} />
                <Deliveries deliveries={story.deliveries} />
                <Details story={story} />
              </div>
            </div>
          )}
        </Loaded>
      )}
    </Page>
  );
}
