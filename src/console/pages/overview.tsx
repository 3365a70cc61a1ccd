import type { VNode } from 'preact';
import type { Overview } from '../../queries/types.js';
import type { Page as List } from '../../support/paging.js';
import type { TaskRecord } from '../../tasks/records.js';
import { get } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { count } from '../format.js';
import { pageUrl } from '../router.js';
import { Card, Page, Stat } from '../ui/layout.js';
import { Loaded } from '../ui/states.js';
import { ActivityChart } from './activity-chart.js';
import { AddAgentButton } from './agent-form.js';
import { Health } from './health.js';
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

function Counts({ overview: { tasks, backlog, deadLetters } }: { overview: Overview }): VNode {
  return (
    <div class="stats">
      <Stat
        name="Open tasks"
        value={count(tasks.open)}
        hint="Not yet ended"
        href={pageUrl.tasks({ state: 'open' })}
      />
      <Stat
        name="Waiting for input"
        value={count(tasks.waiting)}
        hint="An answer, or authorization"
        href={pageUrl.tasks({ state: 'waiting' })}
        tone={tasks.waiting > 0 && 'warn'}
      />
      <Stat name="Backlog" value={count(backlog)} hint="Events yet to deliver" href={pageUrl.subscribers()} />
      <Stat
        name="Dead letters"
        value={count(deadLetters)}
        hint="Deliveries given up"
        href={pageUrl.subscribers()}
        tone={deadLetters > 0 && 'bad'}
      />
    </div>
  );
}

export function OverviewPage(): VNode {
  const resource = useResource('overview', () =>
    Promise.all([get<Overview>('/overview'), get<List<TaskRecord>>('/tasks', { content: false, limit: 6 })]),
  );
  return (
    <Page title="Overview">
      <Loaded from={resource}>
        {([overview, { items: tasks }]) => (
          <>
            {tasks.length === 0 && <FirstSteps />}
            <Counts overview={overview} />
            <div class="columns even">
              <ActivityChart activity={overview.activity} />
              <Health overview={overview} error={resource.error} />
            </div>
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
