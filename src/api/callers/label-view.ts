// The inbox as a key with labels has it.
import pMap from 'p-map';
import { withOwnLabels } from '../../access/keys.js';
import { Scope } from '../../access/scope.js';
import type { Caller } from '../../access/types.js';
import type { WatchOptions } from '../../actions/watch.js';
import { noSuchWebhook } from '../../agents/webhooks.js';
import type { Inbox } from '../../library/inbox.js';
import { getContext } from '../../queries/contexts.js';
import type { RequestFilter } from '../../queries/types.js';
import type { ReplyOptions, SendOptions } from '../../requests/options.js';
import type { Runtime } from '../../runtime.js';
import { InboxError } from '../../support/errors.js';
import { patched } from '../../support/objects.js';
import type { Page, PageOptions } from '../../support/paging.js';
import { MAX_ID_LENGTH } from '../../support/validate.js';
import { newOutcome, type GroupRecord } from '../../tasks/outcomes.js';
import type { Labels, RequestRecord } from '../../tasks/records.js';
import { forOwnRequest, forOwnTask, taskView, withOwnId, type InboxView } from './limits.js';

const CURSOR_OWNER = 'a cursor';

/** Gives a send the key's labels and its own id, and checks that it names nothing of anyone else's. */
async function ownSend<Options extends SendOptions>(
  caller: Caller,
  scope: Scope,
  agent: string,
  options: Options,
): Promise<Options> {
  if (options.contextId !== undefined) await scope.requireContext(agent, options.contextId);
  for (const taskId of options.referenceTaskIds ?? []) await scope.requireTask({ agent, taskId });
  return withOwnId(scope, agent, { ...options, labels: withOwnLabels(caller, options.labels) });
}

/** A member can have other labels than its group. */
async function withOwnMembers(scope: Scope, group: GroupRecord): Promise<GroupRecord> {
  const hidden = { state: 'failed', code: 'not_found', reason: 'There is no such request' } as const;
  const members = await pMap(
    Object.entries(group.members),
    async ([name, outcome]) =>
      [
        name,
        (await scope.hasOutcome(outcome))
          ? outcome
          : newOutcome({ agent: outcome.agent, messageId: '' }, hidden),
      ] as const,
    { concurrency: 100 },
  );
  return { ...group, members: Object.fromEntries(members) };
}

export function labelView(runtime: Runtime, inbox: Inbox, caller: Caller, scope: Scope): InboxView {
  const { tasks, requests, groups, keys } = inbox;
  const own = Object.entries(caller.labels ?? {}).map((label) => label.join(':'));
  const narrowed = <Filter extends { label?: string | string[] }>(filter?: Filter): Filter =>
    ({ ...filter, label: [...new Set([...own, ...[filter?.label ?? []].flat()])] }) as Filter;

  /** A cursor names the last entry that was examined, which can be another's. So it is encrypted. */
  async function paged<Filter extends PageOptions & { label?: string | string[] }, Item>(
    list: (filter: Filter) => Promise<Page<Item>>,
    filter: Filter | undefined,
  ): Promise<Page<Item>> {
    const { secrets } = runtime;
    let cursor = filter?.cursor;
    try {
      cursor &&= secrets.decrypt(cursor, CURSOR_OWNER);
    } catch {
      throw new InboxError('invalid_input', 'cursor: is not one that this list gave out');
    }
    const { items, nextCursor } = await list({ ...narrowed(filter), cursor });
    return { items, nextCursor: nextCursor && secrets.encrypt(nextCursor, CURSOR_OWNER) };
  }

  /** A request's task may have been given to someone else since. */
  async function onlyOwn<Item extends RequestRecord>(page: Page<Item>): Promise<Page<Item>> {
    const areOwn = await Promise.all(
      page.items.map(
        async (request) =>
          request.taskId === undefined || request.message !== undefined || scope.hasTask(request),
      ),
    );
    return { ...page, items: page.items.filter((_, index) => areOwn[index]) };
  }

  const shown = (group: GroupRecord): Promise<GroupRecord> => withOwnMembers(scope, group);
  const view = taskView(inbox, scope);
  return {
    ...view,
    send: async (agent, content, options = {}) =>
      inbox.send(agent, content, await ownSend(caller, scope, agent, options)),
    refine: forOwnTask(scope, async (task, content, options: SendOptions = {}) =>
      inbox.refine(task, content, await ownSend(caller, scope, task.agent, options)),
    ),
    reply: forOwnTask(scope, async (task, content, options: ReplyOptions = {}) => {
      // The task has the key's labels already.
      const checked = await ownSend(caller, scope, task.agent, options);
      return inbox.reply(task, content, { ...checked, labels: options.labels });
    }),
    sync: forOwnTask(scope, inbox.sync),
    watch: forOwnTask(scope, (task, { webhookId, ...options }: WatchOptions = {}) => {
      if (webhookId !== undefined) throw noSuchWebhook();
      return inbox.watch(task, { ...options, labels: withOwnLabels(caller, options.labels) });
    }),
    counts: (filter) => inbox.counts(narrowed(filter)),
    tasks: {
      ...view.tasks,
      list: async (filter) => {
        // A search is first for a messageId that the key has chosen.
        const search = filter?.search && (scope.prefix + filter.search).slice(0, MAX_ID_LENGTH);
        const byOwnId = search ? await paged(tasks.list, { ...filter, search }) : undefined;
        return byOwnId?.items[0] ? byOwnId : paged(tasks.list, filter);
      },
      update: forOwnTask(scope, (task, changes) => {
        const next = patched(caller.labels, changes.labels === undefined ? {} : changes.labels);
        if (!scope.hasLabels((next ?? {}) as Labels))
          throw new InboxError('forbidden', 'labels: those that the key sets cannot be changed with it');
        return tasks.update(task, changes);
      }),
      delete: forOwnTask(scope, tasks.delete),
      deleteMany: (filter) => tasks.deleteMany(narrowed(filter)),
    },
    contexts: { get: (context, options) => getContext(runtime, context, options, own) },
    requests: {
      ...view.requests,
      list: (agent, filter) =>
        paged((each: RequestFilter) => requests.list(agent, each), filter).then(onlyOwn),
      unanswered: (filter) => paged(requests.unanswered, filter).then(onlyOwn),
      resend: forOwnRequest(scope, requests.resend),
      cancel: forOwnRequest(scope, requests.cancel),
      delete: forOwnRequest(scope, requests.delete),
    },
    groups: {
      create: async (id, options) => {
        const members = await pMap(
          Object.entries(options.members),
          async ([name, member]) => [name, await ownSend(caller, scope, member.agent, member)] as const,
          { concurrency: 100 },
        );
        const labels = withOwnLabels(caller, options.labels);
        return shown(
          await groups.create(await scope.groupId(id), {
            ...options,
            labels,
            members: Object.fromEntries(members),
          }),
        );
      },
      get: async (id, options) => {
        const group = await groups.get(await scope.requireGroup(id), options);
        return group && scope.hasLabels(group.labels) ? shown(group) : undefined;
      },
      list: async (filter) => {
        const page = await paged(groups.list, filter);
        return { ...page, items: await Promise.all(page.items.map(shown)) };
      },
      cancel: async (id) => shown(await groups.cancel(await scope.requireGroup(id))),
      delete: async (id) => groups.delete(await scope.requireGroup(id)),
    },
    events: {
      async *stream(options) {
        for await (const { event, ...item } of inbox.events.stream(narrowed(options)))
          yield {
            ...item,
            event: event?.type === 'group.ended' ? { ...event, group: await shown(event.group) } : event,
          };
      },
    },
    keys: { ...keys, list: (filter) => paged(keys.list, filter) },
  };
}
