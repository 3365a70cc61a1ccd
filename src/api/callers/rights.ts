// A route's right lets a caller in. These keep what comes with the call, or back from it, within the caller's other rights.
import type { Caller } from '../../access/types.js';
import type { Inbox } from '../../library/inbox.js';
import { InboxError } from '../../support/errors.js';
import { compact } from '../../support/objects.js';
import { newOutcome, type GroupRecord } from '../../tasks/outcomes.js';
import type { TaskRecord, TaskRef } from '../../tasks/records.js';

/** What a reply may have beside its content without the right `send`. The other options change the task. */
const PLAIN_REPLY_OPTIONS = new Set(['inReplyTo', 'messageId', 'force', 'traceparent']);

export const lacksRight = (right: string): InboxError =>
  new InboxError('forbidden', `This key lacks the right "${right}"`);

type Call<Args extends unknown[], Result> = (...args: Args) => Promise<Result>;

function giving<Args extends unknown[], Result>(
  call: Call<Args, Result>,
  change: (result: Result) => Result,
): Call<Args, Result> {
  return (...args) => call(...args).then(change);
}

/** Its ids and its state, which is what a caller needs to know of what it has just done. */
function bareTask({
  agent,
  taskId,
  contextId,
  state,
  confirmed,
  createdAt,
  updatedAt,
  endedAt,
}: TaskRecord): TaskRecord {
  const empty = { status: {}, artifacts: [], history: [], metadata: {}, labels: {} };
  return { agent, taskId, contextId, state, ...empty, confirmed, createdAt, updatedAt, endedAt };
}

function bareGroup(group: GroupRecord): GroupRecord {
  const members = Object.entries(group.members).map(([name, outcome]) => [
    name,
    newOutcome(outcome, { state: outcome.state, taskId: outcome.taskId }),
  ]);
  return {
    ...group,
    data: undefined,
    labels: {},
    members: Object.fromEntries(members) as GroupRecord['members'],
  };
}

function withoutRead(inbox: Inbox): Inbox {
  const { tasks, groups, requests } = inbox;
  return {
    ...inbox,
    cancel: giving((task: TaskRef) => inbox.cancel(task), bareTask),
    sync: giving(inbox.sync, bareTask),
    watch: giving(inbox.watch, bareTask),
    tasks: { ...tasks, update: giving(tasks.update, bareTask) },
    requests: {
      ...requests,
      cancel: giving(requests.cancel, (request) => ({ ...request, message: undefined })),
    },
    groups: { ...groups, create: giving(groups.create, bareGroup), cancel: giving(groups.cancel, bareGroup) },
  };
}

function withoutSend(inbox: Inbox): Inbox {
  return {
    ...inbox,
    reply: (task, content, options = {}) => {
      const option = Object.keys(compact(options)).find((name) => !PLAIN_REPLY_OPTIONS.has(name));
      if (option !== undefined) throw new InboxError('forbidden', `${option}: needs the right "send"`);
      return inbox.reply(task, content, options);
    },
  };
}

/** The query of an agent's or a subscriber's address may hold a secret. */
function withoutQueries<Value>(value: Value): Value {
  const strip = (name: string, field: unknown): unknown =>
    /^(url|tokenUrl|jwksUrl)$/.test(name) && typeof field === 'string' ? field.split('?')[0] : field;
  return value && (JSON.parse(JSON.stringify(value, strip)) as Value);
}

function withoutAdmin(inbox: Inbox): Inbox {
  const { agents, subscribers } = inbox;
  return {
    ...inbox,
    agents: { ...agents, get: giving(agents.get, withoutQueries), list: giving(agents.list, withoutQueries) },
    subscribers: {
      ...subscribers,
      get: giving(subscribers.get, withoutQueries),
      list: giving(subscribers.list, withoutQueries),
    },
  };
}

export function withinRights(whole: Inbox, { can }: Caller): Inbox {
  let inbox = whole;
  if (!can.includes('read')) inbox = withoutRead(inbox);
  if (!can.includes('send')) inbox = withoutSend(inbox);
  return can.includes('admin') ? inbox : withoutAdmin(inbox);
}
