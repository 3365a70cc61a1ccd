import type { VNode } from 'preact';
import type { Counts } from '../../queries/types.js';
import type { RequestRecord } from '../../tasks/records.js';
import { get, getPage, path, send } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { clip, count, sentence } from '../format.js';
import { pageUrl } from '../router.js';
import { DialogButton } from '../ui/forms.js';
import { Card } from '../ui/layout.js';
import { Ago, Badge } from '../ui/marks.js';
import { Table, type Column } from '../ui/table.js';

const SHOWN = 10;
const STATUSES = { queued: 'busy', unknown: 'warn', failed: 'bad' } as const;

function Withdraw({ request: { agent, messageId } }: { request: RequestRecord }): VNode {
  return (
    <DialogButton
      label="Withdraw"
      title="Withdraw this message?"
      submit="Withdraw"
      isDangerous
      onSubmit={() => send('DELETE', path`/agents/${agent}/requests/${messageId}`)}
    >
      <p>
        <code>{messageId}</code> will not be sent.
      </p>
    </DialogButton>
  );
}

const COLUMNS: Column<RequestRecord>[] = [
  {
    name: 'Message',
    kind: 'main',
    cell: ({ agent, taskId, messageId, error }) => (
      <>
        <a class="id ellipsis" href={pageUrl.task(agent, taskId)}>
          {messageId}
        </a>
        {error && <small class="wrapped">{clip(error.message, 300)}</small>}
      </>
    ),
  },
  {
    name: 'Status',
    cell: ({ status }) => <Badge tone={STATUSES[status as keyof typeof STATUSES]}>{sentence(status)}</Badge>,
  },
  { name: 'Made', kind: 'number', cell: ({ createdAt }) => <Ago at={createdAt} /> },
  {
    name: 'Actions',
    kind: 'actions',
    cell: (request) => request.status === 'queued' && <Withdraw request={request} />,
  },
];

/** The messages that have not led to a task. */
export function AgentRequests({ agent }: { agent: string }): VNode | null {
  const { data } = useResource(agent, async () => {
    const { requests: counts } = await get<Counts>('/counts', { agent });
    const statuses = (Object.keys(STATUSES) as (keyof typeof STATUSES)[]).filter(
      (status) => counts[status] > 0,
    );
    const pages = await Promise.all(
      statuses.map((status) =>
        getPage<RequestRecord>(path`/agents/${agent}/requests`, { status, limit: SHOWN }),
      ),
    );
    const notes = statuses.map((status) => `${count(counts[status])} ${status}`);
    if (pages.some(({ nextCursor }) => nextCursor)) notes.push(`the newest ${SHOWN} of each are shown`);
    return { note: notes.join(' · '), requests: pages.flatMap(({ items }) => items) };
  });
  if (!data?.requests.length) return null;
  return (
    <Card title="Unanswered requests" note={data.note}>
      <Table rows={data.requests} keyOf={({ messageId }) => messageId} columns={COLUMNS} />
    </Card>
  );
}
