import type { VNode } from 'preact';
import type { AgentRecord } from '../../agents/types.js';
import type { Overview } from '../../queries/types.js';
import { get, getAll } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { addressOfAgent } from '../data/task-story.js';
import { age, count, sum } from '../format.js';
import { pageUrl } from '../router.js';
import { Page } from '../ui/layout.js';
import { Ago, Badge } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Table, type Column } from '../ui/table.js';
import { AddAgentButton } from './agent-form.js';
import { causeOf } from './send-queue.js';

/** The share of an agent's endings that only polling found. */
export function polledShare({ endings }: AgentRecord['stats']): string {
  const total = sum(Object.values(endings));
  if (total === 0) return '–';
  const percent = Math.round((100 * endings.poll) / total);
  return percent === 0 && endings.poll > 0 ? '<1%' : `${percent}%`;
}

type Row = AgentRecord & { queued?: number };

function Queue({ agent: { name, queue, queued } }: { agent: Row }): VNode | null {
  if (!queued) return null;
  const [tone, cause] = causeOf(queue);
  return (
    <>
      <a href={pageUrl.sends({ agent: name, status: 'queued' })}>{count(queued)} queued</a>{' '}
      <Badge tone={tone}>{cause}</Badge>
      {queue.since && <small>for {age(queue.since)}</small>}
    </>
  );
}

async function loadAgents(): Promise<Row[]> {
  const [agents, { sendQueues }] = await Promise.all([
    getAll<AgentRecord>('/agents'),
    get<Overview>('/overview'),
  ]);
  return agents.map((agent) => ({
    ...agent,
    queued: sendQueues.find((each) => each.agent === agent.name)?.queued,
  }));
}

const COLUMNS: Column<Row>[] = [
  {
    name: 'Agent',
    kind: 'main',
    cell: (agent) => (
      <>
        <a class="title" href={pageUrl.agent(agent.name)}>
          {agent.name}
        </a>
        <small class="ellipsis">{addressOfAgent(agent) ?? 'No URL: the inbox only listens'}</small>
      </>
    ),
  },
  { name: 'Sends', cell: (agent) => <Queue agent={agent} /> },
  { name: 'Pushes', kind: 'number', cell: ({ stats }) => count(sum(Object.values(stats.pushes))) },
  {
    name: 'Rejected',
    kind: 'number',
    cell: ({ stats: { pushes } }) => (
      <span class={pushes.rejected ? 'tinted bad' : ''}>{count(pushes.rejected)}</span>
    ),
  },
  { name: 'Endings found by polling', kind: 'number', cell: ({ stats }) => polledShare(stats) },
  {
    name: 'Last push',
    kind: 'number',
    cell: ({ stats: { lastPushAt } }) => (lastPushAt ? <Ago at={lastPushAt} /> : 'never'),
  },
];

export function AgentsPage(): VNode {
  const resource = useResource('agents', loadAgents);
  const empty = <Empty title="No agents yet">Add one to send it tasks, or to take its pushes.</Empty>;
  return (
    <Page title="Agents" actions={<AddAgentButton />}>
      <div class="card">
        <Loaded from={resource}>
          {(agents) => <Table rows={agents} keyOf={({ name }) => name} columns={COLUMNS} empty={empty} />}
        </Loaded>
      </div>
    </Page>
  );
}
