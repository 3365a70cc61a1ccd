import type { VNode } from 'preact';
import type { BacklogEntry, SubscriberRecord } from '../../subscribers/types.js';
import { useAgentNames } from '../data/agents.js';
import { get, getFilled, path } from '../data/api.js';
import { useAction, useResource } from '../data/hooks.js';
import { clip, count, momentOf, period, plural, shortId, soon } from '../format.js';
import { pageUrl } from '../router.js';
import { UnknownAgents } from '../ui/filters.js';
import { Card, Facts, Page } from '../ui/layout.js';
import { LabelLinks, pairsOf } from '../ui/marks.js';
import { Empty, Loaded, Problem } from '../ui/states.js';
import { Table, type Column } from '../ui/table.js';
import { DeadLetters } from './dead-letters.js';
import { DeleteSubscriberButton, ReplayButton, SecretButtons } from './subscriber-actions.js';
import { EditSubscriberButton } from './subscriber-form.js';
import { Controls, describeFailure, Status } from './subscribers.js';

const BACKLOG_SHOWN = 25;

const COLUMNS: Column<BacklogEntry>[] = [
  {
    name: 'Task',
    kind: 'main',
    cell: ({ agent, taskId, isReplay, attempts }) => (
      <>
        <div class="line">
          <a class="id" href={pageUrl.task(agent, taskId)}>
            {taskId === undefined ? 'No task' : shortId(taskId)}
          </a>
          <span class="muted ellipsis">
            {agent}
            {isReplay && ' · a replay'}
          </span>
        </div>
        {attempts.length > 0 && <small class="wrapped">{clip(attempts.at(-1)?.error ?? '', 300)}</small>}
      </>
    ),
  },
  { name: 'Failed tries', kind: 'number', cell: ({ attempts }) => count(attempts.length) },
  { name: 'Due', kind: 'number', cell: ({ nextTryAt }) => (nextTryAt ? soon(nextTryAt) : 'now') },
];

function Backlog({ subscriber: { name, backlog, replays } }: { subscriber: SubscriberRecord }): VNode {
  const resource = useResource(name, () =>
    getFilled<BacklogEntry>(path`/subscribers/${name}/backlog`, { limit: BACKLOG_SHOWN }),
  );
  const notes = [
    backlog > 0 && plural(backlog, 'event'),
    backlog > 0 && resource.data?.nextCursor && 'only the first tasks are shown',
    replays > 0 && `${plural(replays, 'replay')} under way`,
  ];
  return (
    <Card title="Backlog" note={notes.filter(Boolean).join(' · ')}>
      <Loaded from={resource}>
        {({ items }) => (
          <Table
            rows={items}
            keyOf={(entry) => String(items.indexOf(entry))}
            columns={COLUMNS}
            empty={
              <Empty
                title={backlog > 0 ? 'The tasks that it is owed are further back' : 'It is owed nothing'}
              />
            }
          />
        )}
      </Loaded>
    </Card>
  );
}

function Settings({ subscriber }: { subscriber: SubscriberRecord }): VNode {
  const { name, url, events, agents, labels, headerNames, retry, overlapUntil, createdAt } = subscriber;
  const known = useAgentNames();
  const actions = url && (
    <>
      <SecretButtons name={name} />
      <EditSubscriberButton subscriber={subscriber} />
    </>
  );
  return (
    <Card title="Settings" actions={actions}>
      <Facts
        facts={{
          'Goes to': url ? <code>{url}</code> : 'Handlers, whose code holds these settings',
          Events: events.includes('*') ? 'All' : events.join(', '),
          Agents: agents && (
            <>
              {agents.join(', ')} <UnknownAgents names={agents} known={known} />
            </>
          ),
          Labels: pairsOf(labels).length > 0 && <LabelLinks pairs={pairsOf(labels)} />,
          Headers: headerNames?.join(', '),
          Retries: `${plural(retry.attempts, 'try', 'tries')} in all, with a first pause of ${period(retry.delayMs)}`,
          Rotation: overlapUntil && `The old secret also signs until ${momentOf(overlapUntil)}`,
          Since: momentOf(createdAt),
        }}
      />
    </Card>
  );
}

export function SubscriberPage({ name, query }: { name: string; query: URLSearchParams }): VNode {
  const resource = useResource(name, () => get<SubscriberRecord>(path`/subscribers/${name}`));
  const action = useAction();
  const { data } = resource;
  const actions = data && (
    <>
      <DeleteSubscriberButton subscriber={data} />
      <ReplayButton name={name} />
      <Controls subscriber={data} action={action} />
    </>
  );
  return (
    <Page
      title={name}
      trail={[['Subscribers', pageUrl.subscribers()]]}
      summary={data && <Status subscriber={data} />}
      actions={actions}
    >
      <Problem error={action.error} />
      <Loaded from={resource}>
        {(subscriber) => (
          <>
            {subscriber.lastError && (
              <div class={subscriber.health === 'ok' ? 'notice plain' : 'notice bad'}>
                Last error: {describeFailure(subscriber)}
              </div>
            )}
            <Settings subscriber={subscriber} />
            <Backlog subscriber={subscriber} />
            <DeadLetters subscribers={[subscriber]} query={query} only={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
