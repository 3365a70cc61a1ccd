import type { VNode } from 'preact';
import type { Overview } from '../../queries/types.js';
import type { SubscriberRecord } from '../../subscribers/types.js';
import { get, getAll, path, send } from '../data/api.js';
import { useAction, useResource, type Action } from '../data/hooks.js';
import { count } from '../format.js';
import { pageUrl } from '../router.js';
import { Page } from '../ui/layout.js';
import { Badge } from '../ui/marks.js';
import { Empty, Loaded, Problem } from '../ui/states.js';
import { Table, type Column } from '../ui/table.js';
import { DeadLetters } from './dead-letters.js';

function Status({ subscriber, overview }: { subscriber: SubscriberRecord; overview: Overview }): VNode {
  if (subscriber.paused) return <Badge tone="warn">Paused</Badge>;
  const role = subscriber.kind === 'http' ? 'worker' : `subscriber:${subscriber.name}`;
  const isServed = overview.processes.some(({ roles }) => roles.includes(role));
  return isServed ? <Badge tone="good">Running</Badge> : <Badge tone="plain">No process</Badge>;
}

function columnsFor(overview: Overview, toggle: Action): Column<SubscriberRecord>[] {
  return [
    {
      name: 'Subscriber',
      kind: 'main',
      cell: ({ name, url, events }) => (
        <>
          <strong>{name}</strong>
          <small class="ellipsis">
            {url ?? 'Handlers'} · {events.includes('*') ? 'all events' : events.join(', ')}
          </small>
        </>
      ),
    },
    { name: 'Status', cell: (subscriber) => <Status subscriber={subscriber} overview={overview} /> },
    { name: 'Backlog', kind: 'number', cell: ({ backlog }) => count(backlog) },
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
      cell: ({ name, paused }) => (
        <button
          onClick={() =>
            toggle.run(() => send('POST', path`/subscribers/${name}/${paused ? 'resume' : 'pause'}`))
          }
        >
          {paused ? 'Resume' : 'Pause'}
        </button>
      ),
    },
  ];
}

export function SubscribersPage({ query }: { query: URLSearchParams }): VNode {
  const resource = useResource('subscribers', () =>
    Promise.all([getAll<SubscriberRecord>('/subscribers'), get<Overview>('/overview')]),
  );
  const toggle = useAction();
  const empty = (
    <Empty title="No subscribers yet">
      A subscriber gets every event. Call <code>inbox.subscribe()</code> in your code, or register a URL with{' '}
      <code>PUT /v1/subscribers/:name</code>.
    </Empty>
  );
  return (
    <Page title="Subscribers">
      <Problem error={toggle.error} />
      <Loaded from={resource}>
        {([subscribers, overview]) => (
          <>
            <div class="card">
              <Table
                rows={subscribers}
                keyOf={({ name }) => name}
                columns={columnsFor(overview, toggle)}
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
