import type { VNode } from 'preact';
import type { NotificationRecord, PushSetup, TaskRecord } from '../../tasks/records.js';
import { getAll, hasCode } from '../data/api.js';
import { seesAll, seesLists } from '../data/caller.js';
import { useAction, useResource } from '../data/hooks.js';
import { loadStory, taskPath, type TaskStory } from '../data/task-story.js';
import { clip, duration, excerpt, momentOf, shortId } from '../format.js';
import { agentLink, pageUrl } from '../router.js';
import { FileOwner } from '../ui/files.js';
import { Card, Facts, Page } from '../ui/layout.js';
import { Ago, Badge, LabelLinks, pairsOf, StateBadges } from '../ui/marks.js';
import { Json, Parts } from '../ui/parts.js';
import { Empty, Loaded, Problem } from '../ui/states.js';
import { inPageWords } from '../words.js';
import { TaskActions } from './task-actions.js';
import { Deliveries } from './task-deliveries.js';
import { Question } from './task-question.js';
import { Result, TaskHistory } from './task-result.js';
import { Arrivals, TaskTimeline } from './task-timeline.js';

const PUSH_MODES: Record<PushSetup['mode'], string> = {
  inline: 'By push',
  registered: 'By push, registered apart',
  streaming: 'By stream',
  polling: 'By polling',
};

function confirmation({ task, canCall }: TaskStory): string {
  if (task.confirmed) return 'Yes. It equals the agent’s own record.';
  if (task.lostAt) return 'No. The agent no longer knows the task.';
  if (task.fetchError) return `No. ${inPageWords(task.fetchError.message)}`;
  if (!canCall) return 'No. The agent has no URL to ask.';
  return task.endedAt ? 'Not yet. The agent has not vouched for this end.' : 'Not until the task ends.';
}

function Details({ story }: { story: TaskStory }): VNode {
  const { agent, taskId, contextId, referenceTaskIds, labels, push, data, metadata, createdAt } = story.task;
  const groupId = story.requests[0]?.groupId;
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
          'Builds on': referenceTaskIds?.slice(0, 20).map((id) => (
            <a key={id} class="id" href={pageUrl.task(agent, id)}>
              {shortId(id)}{' '}
            </a>
          )),
          Group: groupId && <a href={pageUrl.group(groupId)}>{groupId}</a>,
          Started: momentOf(createdAt),
          Confirmed: confirmation(story),
          Followed:
            push &&
            [PUSH_MODES[push.mode], push.reason && inPageWords(push.reason)].filter(Boolean).join('. '),
          Labels: Object.keys(labels).length > 0 && <LabelLinks pairs={pairsOf(labels)} />,
          'Your data': data !== undefined && <Json value={data} name="data" maxCharacters={1000} />,
          Metadata: Object.keys(metadata).length > 0 && (
            <Json value={metadata} name="metadata" maxCharacters={1000} />
          ),
        }}
      />
    </Card>
  );
}

const ENDINGS: Record<string, string> = {
  failed: 'The task failed',
  rejected: 'The agent rejected the task',
  canceled: 'The task was canceled',
};

/** Why a task did not complete. */
function Reason({ task: { state, status, history } }: { task: TaskRecord }): VNode | null {
  const last = history.at(-1);
  const parts = status.message?.parts ?? (last?.role === 'agent' ? last.parts : []);
  if (!ENDINGS[state] || (state === 'canceled' && parts.length === 0)) return null;
  return (
    <div class={`notice reason ${state === 'canceled' ? 'plain' : 'bad'}`}>
      <strong>{ENDINGS[state]}</strong>
      {parts.length === 0 && 'The agent gave no reason.'}
      <Parts parts={parts} name="reason" withoutFiles />
      {!status.message && parts.length > 0 && (
        <small>The agent gave no reason. This was its last message.</small>
      )}
    </div>
  );
}

function Notices({ task }: { task: TaskRecord }): VNode {
  const { agent, continuedAs, fetchError, contentError, lostAt, missing, cancelRequest, endedAt } = task;
  return (
    <>
      <Reason task={task} />
      {contentError && <Problem error={new Error(contentError.message)} />}
      {continuedAs && (
        <div class="notice busy">
          The agent went on under another id.{' '}
          <a href={pageUrl.task(agent, continuedAs)}>Open the continuation</a>
        </div>
      )}
      {lostAt && (
        <div class="notice bad">
          The agent no longer knows this task. It was last {task.state.replace('-', ' ')}.
        </div>
      )}
      {fetchError && !lostAt && fetchError.message !== missing?.message && (
        <div class="notice warn">
          <span>
            The last fetch, <Ago at={fetchError.at} />, gave no result:{' '}
            {inPageWords(clip(fetchError.message, 500))}
          </span>
        </div>
      )}
      {cancelRequest?.error && !endedAt && (
        <div class="notice warn">It could not be canceled: {clip(cancelRequest.error, 500)}</div>
      )}
    </>
  );
}

function NoTask({ agent, taskId }: { agent: string; taskId: string }): VNode {
  const { data = [] } = useResource(taskId, async () =>
    seesAll() ? getAll<NotificationRecord>('/notifications', { agent, taskId }) : [],
  );
  return (
    <>
      <Empty title="The inbox has no such task">
        It may have been erased, or have expired. If it has only just begun, it will appear here.
      </Empty>
      {data.length > 0 && <Arrivals notifications={data} />}
    </>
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
        <a href={agentLink(agent)}>{agent}</a> · {endedAt ? 'ended' : 'updated'}{' '}
        <Ago at={endedAt ?? updatedAt} />
        {endedAt && endedAt > createdAt && `, after ${duration(Date.parse(endedAt) - Date.parse(createdAt))}`}
      </span>
    </>
  );
}

export function TaskPage({
  agent,
  taskId,
  query,
}: {
  agent: string;
  taskId: string;
  query: URLSearchParams;
}): VNode {
  const resource = useResource<TaskStory>(taskId, (last) => loadStory(agent, taskId, last));
  const sync = useAction();
  const { data: story, error } = resource;
  const opening =
    story?.requests.find(({ inReplyTo }) => !inReplyTo) ??
    story?.task.history.find(({ role }) => role === 'user');

  return (
    <Page
      title={clip(story?.task.prompt ?? '', 100) || excerpt(opening, 100) || `Task ${shortId(taskId)}`}
      trail={[
        ['Tasks', seesLists() ? pageUrl.tasks() : undefined],
        ['Conversation', pageUrl.conversation(agent, story?.task.contextId)],
      ]}
      summary={story && <Summary story={story} />}
      actions={story?.canCall && <TaskActions task={story.task} sync={sync} />}
    >
      <Problem error={sync.error} />
      {hasCode(error, 'not_found') ? (
        <NoTask agent={agent} taskId={taskId} />
      ) : (
        <Loaded from={resource}>
          {(story) => (
            <FileOwner.Provider value={taskPath(story.task)}>
              <Notices task={story.task} />
              {story.task.contentError ? (
                <Details story={story} />
              ) : (
                <div class="columns task">
                  <div class="stack">
                    <Question story={story} query={query} />
                    <Result task={story.task} />
                    <TaskHistory history={story.task.history} />
                  </div>
                  <div class="stack">
                    {seesAll() && <Deliveries story={story} />}
                    <TaskTimeline story={story} />
                    <Details story={story} />
                  </div>
                </div>
              )}
            </FileOwner.Provider>
          )}
        </Loaded>
      )}
    </Page>
  );
}
