import type { VNode } from 'preact';
import { TASK_STATES } from '../../protocol/model.js';
import type { TaskRecord } from '../../tasks/records.js';
import { seesAll } from '../data/caller.js';
import { findTasks, GROUPS, isSought, type Filter } from '../data/find-tasks.js';
import { useResource } from '../data/hooks.js';
import { wordingOf } from '../data/question.js';
import { clip, excerpt, shortId } from '../format.js';
import { pageUrl } from '../router.js';
import { Filters } from '../ui/filters.js';
import { Page } from '../ui/layout.js';
import { AgentName, Ago, LabelLinks, pairsOf, StateBadges } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';

const STATES = [...GROUPS, ...TASK_STATES.slice(1), 'unknown'];

function TaskCell({ task, search }: { task: TaskRecord; search: string }): VNode {
  const pairs = pairsOf(task.labels).sort(
    (a, b) => Number(isSought(b, search)) - Number(isSought(a, search)),
  );
  const names = task.artifacts.slice(0, 5).map(({ name }) => clip(name ?? '', 60));
  const latest =
    (task.openQuestion ? clip(wordingOf(task), 140) : excerpt(task.status.message)) ||
    names.filter(Boolean).join(', ');
  return (
    <div class="line">
      <a class="id" href={pageUrl.task(task.agent, task.taskId)} title={task.taskId}>
        {shortId(task.taskId)}
      </a>
      <span class="ellipsis gist">
        {task.prompt && <bdi>{task.prompt}</bdi>} <bdi class={task.prompt && 'muted'}>{latest}</bdi>
      </span>
      <LabelLinks pairs={pairs.slice(0, 2)} />
    </div>
  );
}

interface TaskTableProps {
  tasks: TaskRecord[];
  /** A label that this has found comes first. */
  search?: string;
  empty?: VNode;
}

export function TaskTable({ tasks, search = '', empty }: TaskTableProps): VNode {
  return (
    <Table
      rows={tasks}
      keyOf={({ agent, taskId }) => `${agent} ${taskId}`}
      empty={empty}
      columns={[
        { name: 'Task', kind: 'main', cell: (task) => <TaskCell task={task} search={search} /> },
        { name: 'State', cell: (task) => <StateBadges task={task} /> },
        {
          name: 'Agent',
          cell: ({ agent }) => <AgentName name={agent} />,
        },
        { name: 'Updated', kind: 'number', cell: ({ updatedAt }) => <Ago at={updatedAt} /> },
      ]}
    />
  );
}

export function TasksPage({ query }: { query: URLSearchParams }): VNode {
  const read = (name: keyof Filter): string => query.get(name) ?? '';
  const filter = { search: read('search'), agent: read('agent'), state: read('state') };
  const cursor = query.get('cursor');
  const resource = useResource(query.toString(), () => findTasks(filter, cursor));
  const empty =
    query.size > 0 ? (
      <Empty title={resource.data?.nextCursor ? 'None of the latest tasks matches' : 'No task matches'}>
        {filter.search && 'Give a whole id, either end of a task’s or a context’s, or a label’s value. '}
        <a href={pageUrl.tasks()}>Show all tasks</a>
      </Empty>
    ) : (
      <Empty title="No tasks yet">
        A task appears here as soon as an agent pushes, or you{' '}
        <a href={seesAll() ? pageUrl.agents() : undefined}>send one a message</a>.
      </Empty>
    );

  return (
    <Page title="Tasks">
      <Filters
        filter={filter}
        href={pageUrl.tasks}
        states={STATES}
        placeholder="Any id, either end of a task’s, or a label’s value"
      />
      <div class="card">
        <Loaded from={resource}>
          {({ items, nextCursor }) => (
            <>
              <TaskTable tasks={items} search={filter.search} empty={empty} />
              <Pager
                cursor={cursor}
                next={nextCursor}
                words={filter.state === 'waiting' ? ['Longest wait', 'More'] : undefined}
                href={(cursor) => pageUrl.tasks({ ...filter, cursor })}
              />
            </>
          )}
        </Loaded>
      </div>
    </Page>
  );
}
