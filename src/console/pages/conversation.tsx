import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Part } from '../../protocol/model.js';
import type { ContextRecord, SentRequest, TaskRecord } from '../../tasks/records.js';
import { get, getPage, path } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { taskPath, versionOf } from '../data/task-story.js';
import { clip, excerpt, plural, shortId } from '../format.js';
import { agentLink, pageUrl } from '../router.js';
import { Diff } from '../ui/diff.js';
import { FileOwner } from '../ui/files.js';
import { Card, Page, Some } from '../ui/layout.js';
import { Ago, StateBadges } from '../ui/marks.js';
import { Parts } from '../ui/parts.js';
import { Empty, Loaded } from '../ui/states.js';

const MAX_VERSION_BUTTONS = 6;

/** The conversation's tasks, without content. */
interface Tasks {
  byId: Map<string, { task: TaskRecord; number: number }>;
  /** Fetches a task's content, once for all the artifacts in it. */
  whole: (task: TaskRecord) => Promise<TaskRecord>;
}

function contentCache(): Tasks['whole'] {
  const cache = new Map<string, { version: string; content: Promise<TaskRecord> }>();
  return (task) => {
    const known = cache.get(task.taskId);
    if (known?.version === versionOf(task)) return known.content;
    const content = get<TaskRecord>(taskPath(task));
    cache.set(task.taskId, { version: versionOf(task), content });
    content.catch(() => cache.delete(task.taskId));
    return content;
  };
}

function TaskLink({ agent, taskId, tasks }: { agent: string; taskId: string; tasks: Tasks }): VNode {
  return <a href={pageUrl.task(agent, taskId)}>task {tasks.byId.get(taskId)?.number ?? shortId(taskId)}</a>;
}

function TaskItem({ task, number, tasks }: { task: TaskRecord; number: number; tasks: Tasks }): VNode {
  const { agent, taskId, referenceTaskIds = [] } = task;
  const { data: asked } = useResource<string>(
    taskId,
    async (last) =>
      last ?? task.prompt ?? excerpt((await getPage<SentRequest>(`${taskPath(task)}/requests`)).items[0]),
  );
  return (
    <li>
      <span class="ordinal">{number}</span>
      <div>
        <a class="title" href={pageUrl.task(agent, taskId)}>
          {asked || shortId(taskId)}
        </a>
        <p class="text">{excerpt(task.status.message)}</p>
        <small>
          <Ago at={task.createdAt} />
          {referenceTaskIds.slice(0, 10).map((id, index) => (
            <>
              {index === 0 ? ' · refines ' : ', '}
              <TaskLink agent={agent} taskId={id} tasks={tasks} />
            </>
          ))}
        </small>
      </div>
      <StateBadges task={task} />
    </li>
  );
}

type Version = ContextRecord['artifacts'][number]['versions'][number];

/** The place of the version that this one refines: the nearest among its task's ancestors, or else the one before it. */
function baseOf(versions: Version[], shown: number, tasks: Tasks): number {
  // A set that grows while it is walked visits each ancestor once, nearest first.
  const line = new Set([versions[shown]?.taskId]);
  for (const id of line) {
    const place = versions.findLastIndex(({ taskId }, index) => taskId === id && index < shown);
    if (place >= 0) return place;
    for (const earlier of tasks.byId.get(id ?? '')?.task.referenceTaskIds ?? []) line.add(earlier);
  }
  return shown - 1;
}

function Versions({ name, versions, tasks }: ContextRecord['artifacts'][number] & { tasks: Tasks }): VNode {
  const [chosen = Infinity, choose] = useState<number>();
  const shown = Math.min(chosen, versions.length - 1);
  const [wantsChanges, setWantsChanges] = useState(false);
  const base = baseOf(versions, shown, tasks);
  const showsChanges = wantsChanges && shown > 0;
  const { taskId } = versions[shown] as (typeof versions)[number];
  const task = tasks.byId.get(taskId)?.task as TaskRecord;
  const partsOf = async (version: (typeof versions)[number]): Promise<Part[]> => {
    const { artifacts } = await tasks.whole(tasks.byId.get(version.taskId)?.task as TaskRecord);
    return artifacts.find(({ artifactId }) => artifactId === version.artifactId)?.parts ?? [];
  };
  const content = useResource(`${shown} ${base} ${showsChanges}`, () =>
    Promise.all(
      versions.filter((_, index) => index === shown || (showsChanges && index === base)).map(partsOf),
    ),
  );
  const picker =
    versions.length > MAX_VERSION_BUTTONS ? (
      <select
        aria-label="Version"
        value={shown}
        onChange={(event) => choose(Number(event.currentTarget.value))}
      >
        {versions.map((_, index) => (
          <option value={index}>v{index + 1}</option>
        ))}
      </select>
    ) : (
      <div class="segments" role="group" aria-label="Version">
        {versions.map((_, index) => (
          <button aria-pressed={index === shown} onClick={() => choose(index)}>
            v{index + 1}
          </button>
        ))}
      </div>
    );

  return (
    <Card
      title={clip(name, 100)}
      note={
        <>
          from <TaskLink agent={task.agent} taskId={taskId} tasks={tasks} />
        </>
      }
      actions={
        versions.length > 1 && (
          <>
            {shown > 0 && (
              <button aria-pressed={showsChanges} onClick={() => setWantsChanges(!wantsChanges)}>
                Changes from v{base + 1}
              </button>
            )}
            {picker}
          </>
        )
      }
    >
      <div class="padded">
        <Loaded from={content}>
          {([first = [], second]) =>
            second ? (
              <Diff before={first} after={second} />
            ) : (
              <FileOwner.Provider value={taskPath(task)}>
                <Parts parts={first} name={clip(name, 100)} areChunks isResult />
              </FileOwner.Provider>
            )
          }
        </Loaded>
      </div>
    </Card>
  );
}

function Conversation({ context }: { context: ContextRecord }): VNode {
  const tasks: Tasks = {
    byId: new Map(context.tasks.map((task, index) => [task.taskId, { task, number: index + 1 }])),
    whole: useMemo(contentCache, []),
  };
  return (
    <div class="columns reversed">
      <div class="stack">
        <Card title="Tasks" note="oldest first">
          {context.tasks.length === 0 && <Empty title="No tasks" />}
          <ol class="rows thread">
            <Some of={context.tasks} step={25}>
              {(task, index) => <TaskItem key={task.taskId} task={task} number={index + 1} tasks={tasks} />}
            </Some>
          </ol>
        </Card>
        {context.messages.length > 0 && (
          <Card title="Messages" note="outside any task">
            <Some of={context.messages} step={25}>
              {({ parts }) => (
                <article class="artifact">
                  <Parts parts={parts} name="message" step={3} maxCharacters={2000} />
                </article>
              )}
            </Some>
          </Card>
        )}
      </div>
      <div class="stack">
        {context.artifacts.length === 0 && (
          <Card title="Artifacts">
            <Empty title="None so far">Artifacts of one name show here as versions of one thing.</Empty>
          </Card>
        )}
        <Some of={context.artifacts} step={8}>
          {(artifact) => <Versions key={JSON.stringify(artifact.versions[0])} {...artifact} tasks={tasks} />}
        </Some>
      </div>
    </div>
  );
}

export function ConversationPage({ agent, contextId }: { agent: string; contextId: string }): VNode {
  const resource = useResource(contextId, () =>
    get<ContextRecord>(path`/agents/${agent}/contexts/${contextId}`, { content: false }),
  );
  const summary = (
    <span>
      {resource.data && `${plural(resource.data.tasks.length, 'task')} with `}
      <a href={agentLink(agent)}>{agent}</a> · <code>{contextId}</code>
    </span>
  );
  return (
    <Page title="Conversation" trail={[['Tasks', pageUrl.tasks()]]} summary={summary}>
      <Loaded from={resource}>{(context) => <Conversation context={context} />}</Loaded>
    </Page>
  );
}
