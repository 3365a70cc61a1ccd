import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Page as ListPage } from '../../support/paging.js';
import type { TaskRecord } from '../../tasks/records.js';
import { get, withQuery } from '../data/api.js';
import { findTasks } from '../data/find-tasks.js';
import { useResource } from '../data/hooks.js';
import { readQuestion, wordingOf } from '../data/question.js';
import { taskPath } from '../data/task-story.js';
import { age, clip, momentOf, shortId } from '../format.js';
import { pageUrl } from '../router.js';
import { Filters } from '../ui/filters.js';
import { Page } from '../ui/layout.js';
import { AgentName, Badge, LabelLinks, pairsOf } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table, type Column } from '../ui/table.js';

type Filter = Record<'search' | 'agent', string>;

const filterIn = (query: URLSearchParams): Filter => ({
  search: query.get('search') ?? '',
  agent: query.get('agent') ?? '',
});

const findQuestions = (filter: Filter, cursor: string | null): Promise<ListPage<TaskRecord>> =>
  findTasks({ ...filter, state: 'waiting' }, cursor);

/** The filter goes along, so that "next" stays within it. */
function linkTo({ agent, taskId }: TaskRecord, filter: Filter): string | undefined {
  const page = pageUrl.task(agent, taskId);
  return page && withQuery(page, filter);
}

/** A list leaves out artifacts and history, so a task whose question is only there is read whole, once. */
async function withWording(task: TaskRecord, known: TaskRecord[] = []): Promise<TaskRecord> {
  if (wordingOf(task) !== '') return task;
  const whole =
    known.find(({ openQuestion }) => openQuestion === task.openQuestion) ??
    (await get<TaskRecord>(taskPath(task)).catch(() => task));
  return { ...task, artifacts: whole.artifacts, history: whole.history };
}

function Kind({ task }: { task: TaskRecord }): VNode {
  const { isDecision, fields } = readQuestion(task);
  const kind =
    (task.state === 'auth-required' && 'Sign-in') || (isDecision && 'Approval') || (fields && 'Form');
  return (
    <span class="badges">
      {kind && <Badge tone="busy">{kind}</Badge>}
      {task.overdueAt && <Badge tone="warn">Overdue</Badge>}
    </span>
  );
}

const columnsFor = (filter: Filter): Column<TaskRecord>[] => [
  {
    name: 'Question',
    kind: 'main',
    cell: (task) => (
      <>
        <a class="title clamped" dir="auto" href={linkTo(task, filter)}>
          {clip(wordingOf(task), 300) || 'The agent waits, and has not said for what'}
        </a>
        <div class="line">
          <small class="ellipsis">
            <bdi>{task.prompt ?? shortId(task.taskId)}</bdi>
          </small>
          <LabelLinks pairs={pairsOf(task.labels).slice(0, 2)} list={pageUrl.questions} />
        </div>
      </>
    ),
  },
  { name: 'Kind', cell: (task) => <Kind task={task} /> },
  { name: 'Agent', cell: ({ agent }) => <AgentName name={agent} /> },
  {
    name: 'Waiting',
    kind: 'number',
    cell: ({ updatedAt, waitingSince = updatedAt }) => (
      <time dateTime={waitingSince} title={momentOf(waitingSince)}>
        {age(waitingSince)}
      </time>
    ),
  },
];

export function QuestionsPage({ query }: { query: URLSearchParams }): VNode {
  const [filter, cursor] = [filterIn(query), query.get('cursor')];
  const resource = useResource<ListPage<TaskRecord>>(query.toString(), async (last) => {
    const page = await findQuestions(filter, cursor);
    return { ...page, items: await Promise.all(page.items.map((task) => withWording(task, last?.items))) };
  });
  const empty =
    query.size > 0 ? (
      <Empty title="No question matches">
        <a href={pageUrl.questions()}>Show all questions</a>
      </Empty>
    ) : (
      <Empty title="No open questions">When an agent needs an answer or an approval, it appears here.</Empty>
    );
  return (
    <Page title="Questions" summary="What agents are waiting for, longest wait first">
      <Filters filter={filter} href={pageUrl.questions} placeholder="A task’s id, or a label’s value" />
      <div class="card">
        <Loaded from={resource}>
          {({ items, nextCursor }) => (
            <>
              <Table rows={items} keyOf={taskPath} columns={columnsFor(filter)} empty={empty} />
              <Pager
                cursor={cursor}
                next={nextCursor}
                words={['Longest wait', 'More']}
                href={(cursor) => pageUrl.questions({ ...filter, cursor })}
              />
            </>
          )}
        </Loaded>
      </div>
    </Page>
  );
}

/** Leads on from a task whose question has just been answered. */
export function NextQuestion({ after, query }: { after: TaskRecord; query: URLSearchParams }): VNode | null {
  const filter = filterIn(query);
  const { data } = useResource(query.toString(), () => findQuestions(filter, null));
  const next = data?.items.find((task) => taskPath(task) !== taskPath(after) && linkTo(task, filter));
  const link = useRef<HTMLAnchorElement>(null);
  // The form that had the focus is gone, so Enter can lead on.
  useEffect(() => {
    if (document.activeElement === document.body) link.current?.focus();
  }, [next !== undefined]);
  if (!data) return null;
  if (!next) return <a href={pageUrl.questions(filter)}>No other question is open</a>;
  return (
    <a ref={link} class="button" href={linkTo(next, filter)}>
      Next question →
    </a>
  );
}
