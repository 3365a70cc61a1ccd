// What a limited key gets in place of the inbox. A route whose operation is not listed here is out of its scope.
import { Scope } from '../../access/scope.js';
import type { Inbox } from '../../library/inbox.js';
import { noSuchRequest } from '../../requests/find.js';
import type { ReplyOptions } from '../../requests/options.js';
import type { InboxEvent } from '../../tasks/events.js';
import type { TaskRecord, TaskRef } from '../../tasks/records.js';

/** Some of the inbox's methods. */
export type InboxView = {
  [Name in keyof Inbox]?: Inbox[Name] extends (...args: never[]) => unknown
    ? Inbox[Name]
    : Partial<Inbox[Name]>;
};

/** Makes a method check first that its task is in scope. */
export function forOwnTask<Args extends unknown[], Result>(
  scope: Scope,
  call: (task: TaskRef, ...args: Args) => Promise<Result>,
): (task: TaskRef, ...args: Args) => Promise<Result> {
  return (task, ...args) => scope.requireTask(task).then(() => call(task, ...args));
}

/** The same for a request. It also puts the id that is stored in place of the key's own. */
export function forOwnRequest<Args extends unknown[], Result>(
  scope: Scope,
  call: (agent: string, id: string, ...args: Args) => Promise<Result>,
): (agent: string, id: string, ...args: Args) => Promise<Result> {
  return async (agent, id, ...args) => call(agent, await scope.requireRequest(agent, id), ...args);
}

export async function withOwnId<Options extends { messageId?: string }>(
  scope: Scope,
  agent: string,
  options: Options,
): Promise<Options> {
  return { ...options, messageId: options.messageId && (await scope.messageId(agent, options.messageId)) };
}

/** Reading, answering and canceling a task. `hide` takes out of a record or an event what the key must not see. */
export function taskView(
  inbox: Inbox,
  scope: Scope,
  hide: <Value extends TaskRecord | InboxEvent>(value: Value) => Value = (value) => value,
): InboxView {
  const { tasks, requests } = inbox;
  return {
    reply: forOwnTask(scope, async (task, content, options: ReplyOptions = {}) =>
      inbox.reply(task, content, await withOwnId(scope, task.agent, options)),
    ),
    cancel: forOwnTask(scope, (task) => inbox.cancel(task).then(hide)) as Inbox['cancel'],
    outcome: async ({ agent, messageId }, options) => {
      const outcome = await inbox.outcome(
        { agent, messageId: await scope.requireRequest(agent, messageId) },
        options,
      );
      if (!(await scope.hasOutcome(outcome))) throw noSuchRequest(agent);
      return outcome;
    },
    waitFor: async (request, options) => {
      const task = await inbox.waitFor(request, options);
      await scope.requireTask(task);
      return hide(task);
    },
    requests: { get: forOwnRequest(scope, requests.get) },
    tasks: {
      get: forOwnTask(scope, (task, options) =>
        tasks.get(task, options).then((record) => record && hide(record)),
      ),
      result: forOwnTask(scope, tasks.result),
      file: forOwnTask(scope, tasks.file),
      requests: forOwnTask(scope, tasks.requests),
      events: forOwnTask(scope, async (task, options) => {
        const page = await tasks.events(task, options);
        return { ...page, items: page.items.map(hide) };
      }),
      async *stream(task, options) {
        await scope.requireTask(task);
        for await (const event of tasks.stream(task, options)) {
          // The task may be given to someone else while its stream is open.
          if (!scope.hasLabels(event.labels)) return;
          yield hide(event);
        }
      },
    },
  };
}

/** A page has no need of what the application attached to its task. */
export function withoutTerms<Value extends TaskRecord | InboxEvent>(value: Value): Value {
  return {
    ...value,
    data: undefined,
    labels: {},
    ...('task' in value && { task: withoutTerms(value.task) }),
  };
}
