import { listAudit } from '../access/audit.js';
import { createKey, deleteKey, listKeys, ROOT } from '../access/keys.js';
import type { Caller } from '../access/types.js';
import { cancel, cancelRequest } from '../actions/cancel-request.js';
import { syncTask } from '../actions/sync.js';
import { updateTask } from '../actions/update.js';
import { watchTask } from '../actions/watch.js';
import { deleteAgent, getAgent, listAgents, setAgent, updateAgent } from '../agents/registry.js';
import { createWebhook, deleteWebhook, listWebhooks, rotateWebhook } from '../agents/webhooks.js';
import { createGroup } from '../groups/create.js';
import { listGroups } from '../groups/read.js';
import { cancelGroup } from '../groups/work.js';
import { getFile } from '../files/read.js';
import { answerFetch, nodeHandler } from '../ingest/adapters.js';
import { getContext } from '../queries/contexts.js';
import { getCounts } from '../queries/counts.js';
import { renderMetrics } from '../queries/gauges.js';
import { getGroup } from '../queries/groups.js';
import { listNotifications } from '../queries/notifications.js';
import { ask, awaitOutcome } from '../queries/outcome.js';
import { getOverview } from '../queries/overview.js';
import { getRequest, listRequests } from '../queries/requests.js';
import { streamEvents } from '../queries/stream.js';
import { streamTask } from '../queries/task-stream.js';
import {
  getResult,
  getTask,
  listDeliveries,
  listEvents,
  listTaskRequests,
  listTasks,
} from '../queries/tasks.js';
import { listUnanswered } from '../queries/unanswered.js';
import { waitFor } from '../queries/wait.js';
import { refine, send } from '../requests/conversation.js';
import { reply } from '../requests/reply.js';
import { resendRequest } from '../requests/resend.js';
import { setQueueHeld } from '../requests/send-queue.js';
import { eraseGroup } from '../retention/erase-group.js';
import { eraseByLabel } from '../retention/erase-label.js';
import { eraseRequest } from '../retention/erase-taskless.js';
import { eraseTask } from '../retention/erase.js';
import { perInbox, type Runtime } from '../runtime.js';
import { listDeadLetters, resolveDeadLetters } from '../subscribers/dead-letters.js';
import {
  getSigningSecret,
  rotateSubscriber,
  setSubscriber,
  updateSubscriber,
} from '../subscribers/http-subscribers.js';
import { listBacklog } from '../subscribers/progress.js';
import {
  deleteSubscriber,
  getSubscriber,
  listSubscribers,
  retrySubscriber,
  setPaused,
} from '../subscribers/registry.js';
import { replayEvents } from '../subscribers/replay.js';
import type { InboxError } from '../support/errors.js';
import { audited } from './audited.js';
import { checkAgent } from './check.js';
import type { Inbox } from './inbox.js';
import { Roles } from './roles.js';
import { subscribe } from './subscribe.js';

const rolesOf = perInbox((runtime) => new Roles(runtime));

/** Gives each feature its public name. `caller` is who the audit log names, and who makes its keys. */
export function assembleInbox(runtime: Runtime, caller: Caller = { ...ROOT, name: 'library' }): Inbox {
  const roles = rolesOf(runtime);
  const bound =
    <Args extends unknown[], Result>(feature: (runtime: Runtime, ...args: Args) => Result) =>
    (...args: Args): Result =>
      feature(runtime, ...args);
  /**
   * Waits for Redis's replicas too, since nothing would repeat the change if a failover undid it. So does `not_found`:
   * a caller who repeats a deletion takes that to mean that the first try has held.
   */
  const replicated =
    <Args extends unknown[], Result>(feature: (runtime: Runtime, ...args: Args) => Promise<Result>) =>
    async (...args: Args): Promise<Result> => {
      let answer!: Promise<Result>;
      await runtime.store.db.replicas.confirmEverywhere(() =>
        (answer = feature(runtime, ...args)).catch((error: InboxError) => {
          if (error.code !== 'not_found') throw error;
        }),
      );
      return answer;
    };

  const features: Inbox = {
    subscribe: (name, handlers, options) => subscribe(runtime, inbox, name, handlers, options),
    send: bound(send),
    reply: bound(reply),
    refine: bound(refine),
    ask: bound(ask),
    outcome: bound(awaitOutcome),
    waitFor: bound(waitFor),
    watch: bound(watchTask),
    sync: bound(syncTask),
    cancel: replicated(cancel) as Inbox['cancel'],
    agents: {
      set: replicated(setAgent),
      update: replicated(updateAgent),
      get: bound(getAgent),
      list: bound(listAgents),
      check: (name, options) => checkAgent(inbox, runtime, name, options),
      delete: replicated(deleteAgent),
    },
    webhooks: {
      create: replicated(createWebhook),
      list: bound(listWebhooks),
      rotate: replicated(rotateWebhook),
      delete: replicated(deleteWebhook),
    },
    tasks: {
      get: bound(getTask),
      result: bound(getResult),
      file: bound(getFile),
      list: bound(listTasks),
      events: bound(listEvents),
      requests: bound(listTaskRequests),
      deliveries: bound(listDeliveries),
      stream: bound(streamTask),
      update: bound(updateTask),
      delete: replicated(eraseTask),
      deleteMany: replicated(eraseByLabel),
    },
    contexts: { get: bound(getContext) },
    requests: {
      get: bound(getRequest),
      list: bound(listRequests),
      unanswered: bound(listUnanswered),
      resend: bound(resendRequest),
      cancel: replicated(cancelRequest),
      delete: replicated(eraseRequest),
    },
    groups: {
      create: replicated(createGroup),
      get: bound(getGroup),
      list: bound(listGroups),
      cancel: replicated(cancelGroup),
      delete: replicated(eraseGroup),
    },
    queue: { hold: () => replicated(setQueueHeld)(true), release: () => replicated(setQueueHeld)(false) },
    counts: bound(getCounts),
    subscribers: {
      set: replicated(setSubscriber),
      update: replicated(updateSubscriber),
      get: bound(getSubscriber),
      secret: bound(getSigningSecret),
      rotate: replicated(rotateSubscriber),
      backlog: bound(listBacklog),
      retry: bound(retrySubscriber),
      replay: bound(replayEvents),
      list: bound(listSubscribers),
      pause: (name) => replicated(setPaused)(name, true),
      resume: (name) => replicated(setPaused)(name, false),
      delete: replicated(deleteSubscriber),
    },
    deadLetters: {
      list: bound(listDeadLetters),
      replay: async (selection) => ({ replayed: await replicated(resolveDeadLetters)('replay', selection) }),
      discard: async (selection) => ({
        discarded: await replicated(resolveDeadLetters)('discard', selection),
      }),
    },
    keys: {
      create: (options) => replicated(createKey)(caller, options),
      list: bound(listKeys),
      delete: (id) => replicated(deleteKey)(caller, id),
    },
    audit: { list: bound(listAudit) },
    notifications: { list: bound(listNotifications) },
    events: { stream: bound(streamEvents) },
    overview: bound(getOverview),
    metrics: bound(renderMetrics),
    router: () => nodeHandler(roles.ingest()),
    fetch: (request) => answerFetch(roles.ingest(), request),
    startWorkers: () => roles.work(),
    close: () => runtime.close(),
    [Symbol.asyncDispose]: () => runtime.close(),
  };
  const inbox = audited(runtime, features, { by: caller.name, keyId: caller.id });
  return inbox;
}
