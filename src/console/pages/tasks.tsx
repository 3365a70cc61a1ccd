import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { AgentRecord } from '../../agents/types.js';
import { TASK_STATES } from '../../protocol/model.js';
import type { TaskRecord } from '../../tasks/records.js';
import { getAll } from '../data/api.js';
import { findTasks, GROUPS, labelsIn, type Filter } from '../data/find-tasks.js';
import { useResource } from '../data/hooks.js';
import { clip, excerpt, sentence, shortId } from '../format.js';
import { navigate, pageUrl } from '../router.js';
import { Page } from '../ui/layout.js';
import { Ago, LabelLinks, pairsOf, StateBadges } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';

const TYPING_PAUSE_MS = 250;
const STATES = [...GROUPS, ...TASK_STATES.slice(1), 'unknown'];

function TaskCell({ task, sought }: { task: TaskRecord; sought: string[] }): VNode {
  const pairs = pairsOf(task.labels).sort((a, b) => Number(sought.includes(b)) - Number(sought.includes(a)));
  const names = task.artifacts.slice(0, 5).map(({ name }) => clip(name ?? '', 60));
  const latest = excerpt(task.status.message) || names.filter(Boolean).join(', ');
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
  /** Labels that were searched for, which come first. */
  sought?: string[];
  empty?: VNode;
}

export function TaskTable({ tasks, sought = [], empty }: TaskTableProps): VNode {
  return (
    <Table
      rows={tasks}
      keyOf={({ agent, taskId }) => `${agent} ${taskId}`}
      empty={empty}
      columns={[
        { name: 'Task', kind: 'main', cell: (task) => <TaskCell task={task} sought={sought} /> },
        { name: 'State', cell: (task) => <StateBadges task={task} /> },
        {
          name: 'Agent',
          cell: ({ agent }) => (
            <a class="subtle" href={pageUrl.agent(agent)}>
              {agent}
            </a>
          ),
        },
        { name: 'Updated', kind: 'number', cell: ({ updatedAt }) => <Ago at={updatedAt} /> },
      ]}
    />
  );
}

function Filters({ filter }: { filter: Filter }): VNode {
  const { data: agents = [] } = useResource('agents', () => getAll<AgentRecord>('/agents'));
  const names = new Set([...agents.map(({ name }) => name), filter.agent].filter(Boolean));
  const search = useRef<HTMLInputElement>(null);
  const timer = useRef<number>(undefined);

  const apply = (change: Partial<Filter> = {}): void => {
    clearTimeout(timer.current);
    timer.current = undefined;
    navigate(pageUrl.tasks({ ...filter, search: search.current?.value.trim(), ...change }), {
      replace: true,
    });
  };
  // The field is the user's while they type, and follows the URL when a link or Back changes that.
  useEffect(() => {
    const input = search.current;
    if (input && timer.current === undefined && input.value.trim() !== filter.search)
      input.value = filter.search;
  }, [filter.search]);
  useEffect(() => () => clearTimeout(timer.current), []);

  return (
    <div class="filters" role="search">
      <input
        ref={search}
        type="search"
        aria-label="Search"
        placeholder="Any id, the start of a task’s, or a label as key:value"
        maxLength={512}
        spellcheck={false}
        onKeyDown={({ key }) => key === 'Enter' && apply()}
        // Leaving before the pause is over must not lose what was typed.
        onBlur={({ currentTarget }) => {
          const url = pageUrl.tasks({ ...filter, search: currentTarget.value.trim() });
          if (timer.current !== undefined) history.replaceState(history.state, '', url);
        }}
        onInput={() => {
          clearTimeout(timer.current);
          timer.current = window.setTimeout(apply, TYPING_PAUSE_MS);
        }}
      />
      <select
        aria-label="Agent"
        value={filter.agent}
        onChange={({ currentTarget }) => apply({ agent: currentTarget.value })}
      >
        <option value="">All agents</option>
        {[...names].map((name) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
      <select
        aria-label="State"
        value={filter.state}
        onChange={({ currentTarget }) => apply({ state: currentTarget.value })}
      >
        <option value="">All states</option>
        {STATES.map((state) => (
          <option key={state} value={state}>
            {sentence(state)}
          </option>
        ))}
      </select>
    </div>
  );
}

export function TasksPage({ query }: { query: URLSearchParams }): VNode {
  const read = (name: keyof Filter): string => query.get(name) ?? '';
  const filter = { search: read('search'), agent: read('agent'), state: read('state') };
  const cursor = query.get('cursor');
  const resource = useResource(query.toString(), () => findTasks(filter, cursor));
  const empty =
    query.size > 0 ? (
      <Empty title="No task matches">
        {filter.search && 'Give a whole id or label, or the beginning of a task’s or a context’s id. '}
        <a href={pageUrl.tasks()}>Show all tasks</a>
      </Empty>
    ) : (
      <Empty title="No tasks yet">
        A task appears here as soon as an agent pushes, or you{' '}
        <a href={pageUrl.agents()}>send one a message</a>.
      </Empty>
    );

  return (
    <Page title="Tasks">
      <Filters filter={filter} />
      <div class="card">
        <Loaded from={resource}>
          {({ items, nextCursor }) => (
            <>
              <TaskTable tasks={items} sought={labelsIn(filter.search)} empty={empty} />
              <Pager
                cursor={cursor}
                next={nextCursor}
                href={(cursor) => pageUrl.tasks({ ...filter, cursor })}
              />
            </>
          )}
        </Loaded>
      </div>
    </Page>
  );
}
