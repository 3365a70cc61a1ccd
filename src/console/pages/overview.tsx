import type { VNode } from 'preact';
import type { Counts, Overview } from '../../queries/types.js';
import type { TaskRecord } from '../../tasks/records.js';
import { get, getPage } from '../data/api.js';
import { can, seesAll } from '../data/caller.js';
import { useResource } from '../data/hooks.js';
import { count, sentence } from '../format.js';
import { pageUrl } from '../router.js';
import { Card, Page, Stat } from '../ui/layout.js';
import { Loaded } from '../ui/states.js';
import { ActivityChart } from './activity-chart.js';
import { AddAgentButton } from './agent-form.js';
import { Health } from './health.js';
import { causeOf, QueueNotices } from './send-queue.js';
import { TaskTable } from './tasks.js';

function FirstSteps(): VNode {
  return (
    <Card title="Connect your first agent" actions={<AddAgentButton />}>
      <ol class="steps">
        <li>
          <strong>Add the agent</strong>
          Give it a name and its URL. The inbox reads the rest from the agent’s card.
        </li>
        <li>
          <strong>Give it a task</strong>
          Send a test message from <a href={pageUrl.agents()}>its page</a>. If you call the agent yourself,
          make a webhook there and pass on its config.
        </li>
        <li>
          <strong>Watch it arrive</strong>
          The task appears here at its first push. With no agent at hand, run{' '}
          <code>a2a-inbox demo --keep</code>.
        </li>
      </ol>
    </Card>
  );
}

type Trouble = 'overdue' | 'unreachable' | 'blocked' | 'lost' | 'failed';

/** A limited key has no overview, and so no figures of deliveries. */
function Figures({ overview, counts: { tasks, requests } }: { overview?: Overview; counts: Counts }): VNode {
  const waiting = tasks['input-required'] + tasks['auth-required'];
  const wrong = requests.failed + requests.unknown;
  const isStuck = overview?.sendQueues.some(({ queue }) => causeOf(queue)[0] !== 'busy') ?? false;
  const trouble = (state: Trouble, hint: string, tone: 'warn' | 'bad' | false): VNode => (
    <Stat
      name={sentence(state)}
      value={count(tasks[state])}
      hint={hint}
      href={pageUrl.tasks({ state })}
      tone={tasks[state] > 0 && tone}
    />
  );
  return (
    <div class={overview ? 'stats five' : 'stats'}>
      <Stat
        name="Open tasks"
        value={count(tasks.open)}
        hint="Not yet ended"
        href={pageUrl.tasks({ state: 'open' })}
      />
      <Stat
        name="Waiting for input"
        value={count(waiting)}
        hint="An answer, or authorization"
        href={pageUrl.questions()}
        tone={waiting > 0 && 'warn'}
      />
      <Stat
        name="Queued sends"
        value={count(requests.queued)}
        hint={`And ${count(wrong)} failed or unknown`}
        href={pageUrl.sends()}
        tone={isStuck && 'warn'}
      />
      {overview && (
        <>
          <Stat
            name="Backlog"
            value={count(overview.backlog)}
            hint="Events yet to deliver"
            href={pageUrl.subscribers()}
          />
          <Stat
            name="Dead letters"
            value={count(overview.deadLetters)}
            hint="Deliveries given up"
            href={pageUrl.subscribers()}
            tone={overview.deadLetters > 0 && 'bad'}
          />
        </>
      )}
      {trouble('overdue', 'Past their deadline', 'warn')}
      {trouble('unreachable', 'Their last fetch failed', 'warn')}
      {trouble('blocked', 'Cannot be fetched', 'bad')}
      {trouble('lost', 'Unknown to their agent', 'bad')}
      {trouble('failed', 'As their agent says', false)}
    </div>
  );
}

export function OverviewPage(): VNode {
  const resource = useResource('overview', () =>
    Promise.all([
      seesAll() ? get<Overview>('/overview') : undefined,
      getPage<TaskRecord>('/tasks', { content: false, limit: 6 }),
      get<Counts>('/counts'),
    ]),
  );
  return (
    <Page title="Overview">
      <Loaded from={resource}>
        {([overview, { items: tasks }, counts]) => (
          <>
            {overview && tasks.length === 0 && can('admin') && overview.sendQueues.length === 0 && (
              <FirstSteps />
            )}
            <QueueNotices queues={overview?.sendQueues ?? []} />
            <Figures overview={overview} counts={counts} />
            {overview && (
              <div class="columns even">
                <ActivityChart activity={overview.activity} />
                <Health overview={overview} counts={counts} error={resource.error} />
              </div>
            )}
            {tasks.length > 0 && (
              <Card title="Latest tasks" actions={<a href={pageUrl.tasks()}>All tasks</a>}>
                <TaskTable tasks={tasks} />
              </Card>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
