import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Counts, Overview } from '../../queries/types.js';
import type { RequestRecord, RequestSummary, SentRequest } from '../../tasks/records.js';
import { get, getAll, getFilled } from '../data/api.js';
import { seesAll } from '../data/caller.js';
import { useResource } from '../data/hooks.js';
import { clip, count, momentOf, sum } from '../format.js';
import { pageUrl } from '../router.js';
import { CloseButtons, Dialog, Opener } from '../ui/dialogs.js';
import { Filters } from '../ui/filters.js';
import { Facts, Page, Tabs } from '../ui/layout.js';
import { AgentName, Ago, Badge, LabelLinks, pairsOf, type Tone } from '../ui/marks.js';
import { Parts } from '../ui/parts.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table, type Column } from '../ui/table.js';
import { inPageWords } from '../words.js';
import { canActOnSends, requestPath, SendActions } from './send-actions.js';
import { QueueNotices } from './send-queue.js';

const LIST = '/requests/unanswered';

const SEND_STATUSES = {
  queued: ['busy', 'Queued'],
  pending: ['busy', 'On its way'],
  unknown: ['warn', 'Unknown'],
  failed: ['bad', 'Failed'],
} satisfies Record<string, [Tone, string]>;

type Status = keyof typeof SEND_STATUSES;
type Filter = Record<'search' | 'agent' | 'status', string>;

function StatusBadge({ request: { status, error, cancelRequestedAt } }: { request: RequestRecord }): VNode {
  if (error?.code === 'request_canceled') return <Badge tone="plain">Canceled</Badge>;
  const [tone, text] = SEND_STATUSES[status as Status];
  return (
    <span class="badges">
      <Badge tone={tone}>{text}</Badge>
      {cancelRequestedAt && status !== 'failed' && <Badge tone="plain">Cancel asked</Badge>}
    </span>
  );
}

function SendDialog({ request, onClose }: { request: RequestSummary; onClose: () => void }): VNode {
  const { agent, messageId, taskId, groupId, labels, error, createdAt, prompt = '' } = request;
  const resource = useResource<Partial<SentRequest>>(
    messageId,
    async (last) => last ?? get(requestPath(request)),
  );
  return (
    <Dialog title={`A message for ${agent}`} onClose={onClose}>
      <Loaded from={resource}>
        {({ parts = [{ text: prompt }] }) => <Parts parts={parts} name="message" />}
      </Loaded>
      <Facts
        facts={{
          Status: <StatusBadge request={request} />,
          Reason: error && inPageWords(error.message),
          Answers: taskId && <a href={pageUrl.task(agent, taskId)}>{taskId}</a>,
          Group: groupId && <a href={pageUrl.group(groupId)}>{groupId}</a>,
          Labels: pairsOf(labels).join(', '),
          Made: momentOf(createdAt),
          Id: <code>{messageId}</code>,
        }}
      />
      <CloseButtons onClose={onClose} />
    </Dialog>
  );
}

function Message({ request }: { request: RequestSummary }): VNode {
  const { prompt, messageId, inReplyTo, labels, error } = request;
  return (
    <>
      <div class="line">
        <Opener
          right="read"
          class="link ellipsis"
          label={`${inReplyTo ? 'Answer: ' : ''}${prompt ?? messageId}`}
        >
          {(close) => <SendDialog request={request} onClose={close} />}
        </Opener>
        <LabelLinks pairs={pairsOf(labels).slice(0, 2)} list={pageUrl.sends} />
      </div>
      {error && error.code !== 'request_canceled' && (
        <small class="clamped">{inPageWords(clip(error.message, 300))}</small>
      )}
    </>
  );
}

interface SendListProps {
  filter: Filter;
  items: RequestSummary[];
  /** The filter matches more than this page. */
  hasMore: boolean;
  empty: VNode;
}

function SendList({ filter, items, hasMore, empty }: SendListProps): VNode {
  const [picked, setPicked] = useState<string[] | 'all'>([]);
  const [outcome, setOutcome] = useState<string>();
  const chosen = items.filter((request) => picked === 'all' || picked.includes(requestPath(request)));
  const pick = (requests: RequestSummary[]): void => {
    setOutcome(undefined);
    setPicked(requests.map(requestPath));
  };
  const finish = (text: string): void => {
    pick([]);
    setOutcome(text);
  };
  const isWholePage = chosen.length === items.length;
  const box = (request: RequestSummary): VNode => (
    <input
      type="checkbox"
      aria-label="Select"
      checked={chosen.includes(request)}
      onChange={() =>
        pick(chosen.includes(request) ? chosen.filter((each) => each !== request) : [...chosen, request])
      }
    />
  );
  const columns: Column<RequestSummary>[] = [
    { name: 'Message', kind: 'main', cell: (request) => <Message request={request} /> },
    { name: 'Status', cell: (request) => <StatusBadge request={request} /> },
    { name: 'Agent', cell: ({ agent }) => <AgentName name={agent} /> },
    { name: 'Made', kind: 'number', cell: ({ createdAt }) => <Ago at={createdAt} /> },
  ];
  if (!canActOnSends()) return <Table rows={items} keyOf={requestPath} columns={columns} empty={empty} />;

  return (
    <>
      {(items.length > 0 || outcome) && (
        <div class="card-head selection" role="toolbar" aria-label="Selected sends">
          {items.length > 0 && (
            <label class="check">
              <input
                type="checkbox"
                aria-label="Select this page"
                checked={isWholePage}
                indeterminate={chosen.length > 0 && !isWholePage}
                onChange={() => pick(isWholePage ? [] : items)}
              />
              {picked === 'all'
                ? 'All that match are selected'
                : chosen.length > 0
                  ? `${count(chosen.length)} selected`
                  : 'Select this page'}
            </label>
          )}
          {hasMore && isWholePage && items.length > 0 && picked !== 'all' && (
            <button class="quiet" onClick={() => setPicked('all')}>
              Select all that match
            </button>
          )}
          <span class="muted" role="status">
            {outcome}
          </span>
          <SendActions
            requests={chosen}
            loadAll={picked === 'all' ? () => getAll(LIST, filter) : undefined}
            onDone={finish}
          />
        </div>
      )}
      <Table
        rows={items}
        keyOf={requestPath}
        empty={empty}
        columns={[
          { name: 'Select', kind: 'pick', cell: box },
          ...columns,
          {
            name: 'Actions',
            kind: 'actions',
            cell: (request) => <SendActions requests={[request]} onDone={setOutcome} />,
          },
        ]}
      />
    </>
  );
}

export function SendsPage({ query }: { query: URLSearchParams }): VNode {
  const read = (name: keyof Filter): string => query.get(name) ?? '';
  const filter = { search: read('search'), agent: read('agent'), status: read('status') };
  const cursor = query.get('cursor');
  const resource = useResource(query.toString(), () =>
    getFilled<RequestSummary>(LIST, { ...filter, cursor, limit: 50 }),
  );
  const { data: [counts, overview] = [] } = useResource(filter.agent, () =>
    Promise.all([
      get<Counts>('/counts', { agent: filter.agent }),
      seesAll() ? get<Overview>('/overview') : undefined,
    ]),
  );
  const tab = (
    status: string,
    name: string,
    total: number | undefined,
  ): Parameters<typeof Tabs>[0]['tabs'][number] => ({
    name,
    // The counts know nothing of a search.
    total: filter.search ? undefined : total,
    href: pageUrl.sends({ ...filter, status }),
    isCurrent: status === filter.status,
  });
  const tabs = [
    tab('', 'All', counts && sum(Object.values(counts.requests))),
    ...Object.entries(SEND_STATUSES).map(([status, [, name]]) =>
      tab(status, name, counts?.requests[status as Status]),
    ),
  ];
  const empty =
    query.size > 0 ? (
      <Empty title={resource.data?.nextCursor ? 'None of the latest sends matches' : 'No send matches'}>
        <a href={pageUrl.sends()}>Show all sends</a>
      </Empty>
    ) : (
      <Empty title="Nothing waits">Every message has been taken by its agent.</Empty>
    );
  return (
    <Page
      title="Sends"
      summary="Messages that wait, or went wrong"
      actions={<Tabs label="Status" tabs={tabs} />}
    >
      <QueueNotices
        queues={overview?.sendQueues.filter(({ agent }) => agent === (filter.agent || agent)) ?? []}
      />
      <Filters filter={filter} href={pageUrl.sends} placeholder="Words of the message, its id, or a label" />
      <div class="card">
        <Loaded from={resource}>
          {({ items, nextCursor }) => (
            <>
              <SendList
                key={query.toString()}
                filter={filter}
                items={items}
                hasMore={Boolean(nextCursor ?? cursor)}
                empty={empty}
              />
              <Pager
                cursor={cursor}
                next={nextCursor}
                href={(cursor) => pageUrl.sends({ ...filter, cursor })}
              />
            </>
          )}
        </Loaded>
      </div>
    </Page>
  );
}
