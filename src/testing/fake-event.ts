import { randomUUID } from 'node:crypto';
import type { TaskState, TaskStatus } from '../protocol/model.js';
import { patternsOf, runHandlers } from '../subscribers/handlers.js';
import { randomId } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { carriesTask, type EventType, type InboxEvent } from '../tasks/events.js';
import { eventId } from '../tasks/head.js';
import { newOutcome } from '../tasks/outcomes.js';
import type { TaskRecord } from '../tasks/records.js';
import type { HandlerContext, Handlers, Inbox } from '../library/inbox.js';

/** Any of an event's fields. `text` becomes its message, or its artifact if it has one or is `task.completed`. */
export type EventOverrides<Type extends EventType, Data> = Partial<
  Omit<InboxEvent<Type, Data>, 'type' | 'task'>
> & {
  text?: string;
  task?: Partial<TaskRecord<Data>>;
};

const STATE_BEHIND: Partial<Record<EventType, TaskState>> = {
  'task.confirmed': 'completed',
  'task.overdue': 'working',
  'task.lost': 'working',
  'task.blocked': 'working',
  'task.continued': 'input-required',
};

/**
 * Makes up an event, with plausible values for all that you leave out.
 *
 * @example
 * const event = fakeEvent('task.completed', { text: 'The report', data: { orderId: 7 } });
 */
export function fakeEvent<Type extends EventType, Data = unknown>(
  type: Type,
  overrides: EventOverrides<Type, Data> = {},
): InboxEvent<Type, Data> {
  const { text, task: taskFields, ...given } = overrides as EventOverrides<'task.completed', Data>;
  const {
    agent = 'test-agent',
    taskId = 'task-1',
    contextId = 'context-1',
    data,
    labels = {},
  } = { ...taskFields, ...given };
  const at = new Date().toISOString();
  const ids = { agent, taskId, contextId };
  const parts = text === undefined ? [] : [{ text }];
  const artifact = { artifactId: 'result', parts };
  const message = { messageId: randomUUID(), role: 'agent' as const, parts };
  const isResult = type === 'task.completed' || type === 'task.confirmed';
  const status: TaskStatus =
    given.status ?? compact({ message: text === undefined || isResult ? undefined : message, timestamp: at });
  const [family, name] = type.split('.') as [string, string];

  const fields: Record<string, unknown> = {};
  if (family === 'artifact') Object.assign(fields, { artifact }, name === 'updated' && { append: false });
  if (family === 'message') fields.message = message;
  if (family === 'request')
    fields.request = {
      ...ids,
      rpcId: randomUUID(),
      messageId: randomUUID(),
      status: name,
      createdAt: at,
      updatedAt: at,
    };
  if (family === 'task' && !STATE_BEHIND[type]) fields.status = status;
  if (family === 'webhook') fields.webhook = { id: 'wh_1' };
  if (family === 'group') {
    const member = newOutcome(
      { agent, messageId: randomUUID() },
      { state: 'completed', text: text ?? '', taskId },
    );
    const terms = { until: 'all', cancelRest: false, data, labels, createdAt: at, endedAt: at };
    fields.group = compact({ id: 'group-1', state: 'completed', members: { first: member }, ...terms });
  }
  if (type === 'task.overdue') fields.waitingOn = 'agent';
  if (carriesTask(type)) {
    const state = STATE_BEHIND[type] ?? name;
    const artifacts = isResult && text !== undefined ? [artifact] : [];
    const rest = {
      history: [],
      metadata: {},
      data,
      labels,
      confirmed: isResult,
      continuedAs: type === 'task.continued' ? 'task-2' : undefined,
      fetchError:
        type === 'task.blocked'
          ? { code: 'agent_unauthorized', message: 'The agent answered 401', at }
          : undefined,
      createdAt: at,
      updatedAt: at,
    };
    fields.task = compact({ ...ids, state, status, artifacts, ...rest, ...taskFields });
  }
  const base = {
    id: eventId({ uid: randomId('evt') }, { seq: given.seq ?? 1, type }),
    type,
    seq: 1,
    ...(family === 'group' || family === 'webhook' ? { agent } : ids),
    source: 'push',
    at,
    data,
    labels,
  };
  return compact({ ...base, ...fields, ...given }) as unknown as InboxEvent<Type, Data>;
}

/** Any of an inbox's methods, at any depth. A stub takes the real arguments, and may return anything. */
type Stubs<Real> = {
  [Name in keyof Real]?: Real[Name] extends (...args: infer Args) => unknown
    ? (...args: Args) => unknown
    : Stubs<Real[Name]>;
};

/**
 * Runs the handlers that match an event, as a subscriber would, but once and without Redis.
 * What a handler throws is thrown. Give `inbox` the methods that your handlers call.
 *
 * @example
 * await deliver(handlers, fakeEvent('task.input-required', { text: 'Which city?' }), { inbox: { reply } });
 */
export async function deliver<Data>(
  handlers: Handlers<Data>,
  event: InboxEvent<'*', NoInfer<Data>>,
  context: Partial<Omit<HandlerContext<Data>, 'inbox'>> & { inbox?: Stubs<Inbox<Data>> } = {},
): Promise<void> {
  patternsOf(handlers);
  await runHandlers(handlers, event, {
    signal: new AbortController().signal,
    attempt: 1,
    inbox: {},
    ...context,
  });
}
