import type { VNode } from 'preact';
import type { SubscriberRecord } from '../../subscribers/types.js';
import { getAll, path, send } from '../data/api.js';
import { can } from '../data/caller.js';
import { useAction, useResource, type Action } from '../data/hooks.js';
import { ago, clip, count, soon } from '../format.js';
import { pageUrl } from '../router.js';
import { ActionButton } from '../ui/forms.js';
import { Page } from '../ui/layout.js';
import { Badge } from '../ui/marks.js';
import { Empty, Loaded, Problem } from '../ui/states.js';
import { Table, type Column } from '../ui/table.js';
import { DeadLetters } from './dead-letters.js';
import { AddSubscriberButton } from './subscriber-form.js';

export function Status({ subscriber: { paused, health } }: { subscriber: SubscriberRecord }): VNode {
  if (paused) return <Badge tone="warn">Paused</Badge>;
  if (health === 'absent') return <Badge tone="plain">No process</Badge>;
  return health === 'failing' ? <Badge tone="bad">Failing</Badge> : <Badge tone="good">Running</Badge>;
}

export function describeFailure({ lastError, nextTryAt }: SubscriberRecord): string {
  const error = lastError && `${clip(lastError.message, 300)} (${ago(lastError.at)})`;
  return [error, nextTryAt && `Next try ${soon(nextTryAt)}`].filter(Boolean).join('. ');
}

export function Controls({
  subscriber,
  action,
}: {
  subscriber: SubscriberRecord;
  action: Action;
}): VNode | null {
  if (!can('admin')) return null;
  const { name, paused, health, backlog } = subscriber;
  const post = (verb: string) => (): Promise<unknown> => send('POST', path`/subscribers/${name}/${verb}`);
  return (
    <>
      {health === 'failing' && !paused && backlog > 0 && (
        <ActionButton action={action} work={post('retry')}>
          Retry now
        </ActionButton>
      )}
      <ActionButton key="pause" action={action} work={post(paused ? 'resume' : 'pause')}>
        {paused ? 'Resume' : 'Pause'}
      </ActionButton>
    </>
  );
}

function Name({ subscriber }: { subscriber: SubscriberRecord }): VNode {
  const { name, url, events, health } = subscriber;
  return (
    <>
      <a class="title" href={pageUrl.subscriber(name)}>
        {name}
      </a>
      <small class="ellipsis">
        {url ?? 'Handlers'} · {events.includes('*') ? 'all events' : events.join(', ')}
      </small>
      {health === 'failing' && <p class="remark bad wrapped">{describeFailure(subscriber)}</p>}
    </>
  );
}

function columnsFor(action: Action): Column<SubscriberRecord>[] {
  return [
    { name: 'Subscriber', kind: 'main', cell: (subscriber) => <Name subscriber={subscriber} /> },
    { name: 'Status', cell: (subscriber) => <Status subscriber={subscriber} /> },
    {
      name: 'Backlog',
      kind: 'number',
      cell: ({ name, backlog }) =>
        backlog > 0 ? <a href={pageUrl.subscriber(name)}>{count(backlog)}</a> : '0',
    },
    {
      name: 'Dead letters',
      kind: 'number',
      cell: ({ name, deadLetters }) =>
        deadLetters > 0 ? (
          <a class="tinted bad" href={pageUrl.subscribers({ subscriber: name })}>
            {count(deadLetters)}
          </a>
        ) : (
          '0'
        ),
    },
    {
      name: 'Actions',
      kind: 'actions',
      cell: (subscriber) => (
        <div class="buttons">
          <Controls subscriber={subscriber} action={action} />
        </div>
      ),
    },
  ];
}

export function SubscribersPage({ query }: { query: URLSearchParams }): VNode {
  const resource = useResource('subscribers', () => getAll<SubscriberRecord>('/subscribers'));
  const action = useAction();
  const empty = (
    <Empty title="No subscribers yet">
      A subscriber gets every event. Add a URL here, or call <code>inbox.subscribe()</code> in your code.
    </Empty>
  );
  return (
    <Page title="Subscribers" actions={<AddSubscriberButton />}>
      <Problem error={action.error} />
      <Loaded from={resource}>
        {(subscribers) => (
          <>
            <div class="card">
              <Table
                rows={subscribers}
                keyOf={({ name }) => name}
                columns={columnsFor(action)}
                empty={empty}
              />
            </div>
            {subscribers.length > 0 && <DeadLetters subscribers={subscribers} query={query} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
