import type { IncomingMessage, ServerResponse } from 'node:http';
import type { TaskChanges } from '../actions/update.js';
import type { WatchOptions } from '../actions/watch.js';
import type { AgentRecord, WebhookCredentials, WebhookOptions, WebhookRecord } from '../agents/types.js';
import type { AgentChanges, AgentConfig } from '../config/agent.js';
import type { TaskFile } from '../files/read.js';
import type { GroupFilter, GroupOptions } from '../groups/options.js';
import type { Part } from '../protocol/model.js';
import type { GroupReadOptions } from '../queries/groups.js';
import type {
  ContentOption,
  CountFilter,
  Counts,
  NotificationFilter,
  Overview,
  RequestFilter,
  StreamItem,
  StreamOptions,
  TaskFilter,
  TaskStreamOptions,
  UnansweredFilter,
} from '../queries/types.js';
import type { WaitOptions } from '../queries/wait-until.js';
import type { WebhookKind } from '../redis/stores/webhooks.js';
import type { Content, ReplyContent, ReplyOptions, SendOptions } from '../requests/options.js';
import type { DeliveryProgress, SubscribeOptions, Subscription } from '../subscribers/types.js';
import type { Page, PageOptions } from '../support/paging.js';
import type { EventPattern, InboxEvent } from '../tasks/events.js';
import type { GroupRecord, Outcome } from '../tasks/outcomes.js';
import type {
  ContextRecord,
  NotificationRecord,
  RequestRecord,
  RequestSummary,
  SentRequest,
  TaskRecord,
  TaskRef,
  TaskResult,
} from '../tasks/records.js';
import type { ResultOptions } from '../tasks/result.js';
import type { Administration } from './administration.js';
import type { CheckOptions, CheckResult } from './diagnosis.js';

export interface HandlerContext<Data = unknown> {
  /** Aborts when the handler times out, or when this process must give the event up. */
  signal: AbortSignal;
  /** Counts from 1. */
  attempt: number;
  /** The W3C trace that the event belongs to, if it has one. */
  traceparent?: string;
  inbox: Inbox<Data>;
}

/** Handlers by event type or pattern. If several match an event, they run one after another, the most specific first. */
export type Handlers<Data = unknown> = {
  [Pattern in EventPattern]?: (event: InboxEvent<Pattern, Data>, context: HandlerContext<Data>) => unknown;
};

/** The library. Its namespaces mirror the HTTP API; each `get` resolves to undefined where that answers 404. */
export interface Inbox<Data = unknown> extends Administration<Data>, AsyncDisposable {
  /**
   * Runs handlers under a durable name, from the name's first registration on. Processes that use the same
   * name share the work. Each event arrives at least once, in order for each task.
   *
   * @example
   * await inbox.subscribe('billing', { 'task.completed': ({ task }) => save(task.artifacts) });
   */
  subscribe(name: string, handlers: Handlers<Data>, options?: SubscribeOptions): Promise<Subscription>;

  /**
   * Starts a task, with a webhook registered for it. Resolves once the agent has accepted the message.
   * Throws a `RequestError` if it failed or its outcome is unknown. With `queue`, resolves once it is stored.
   *
   * @example
   * const sent = await inbox.send('research', 'Write the Q1 report', { data: { orderId: 7 } });
   */
  send(agent: string, content: Content, options?: SendOptions<Data>): Promise<RequestRecord>;

  /**
   * Answers a question, given as its event or its task. The same answer again sends nothing.
   * Where the agent wants yes or no, other text throws `unclear_answer`.
   *
   * @example
   * await inbox.reply(event, { approve: true });
   */
  reply(question: TaskRef, content: ReplyContent, options?: ReplyOptions<Data>): Promise<RequestRecord>;

  /** Starts a task that builds on another, in its context and with its `data` and `labels`. */
  refine(task: TaskRef, content: Content, options?: SendOptions<Data>): Promise<RequestRecord>;

  /**
   * Sends a message, and waits for its outcome: a result, a question, or the reason why there is neither.
   * It throws for none of an outcome's states. When `timeoutMs` runs out, the state is `open` or `unknown`.
   *
   * @example
   * const { state, text, reason } = await inbox.ask('research', 'Write the Q1 report');
   */
  ask(agent: string, content: Content, options?: SendOptions<Data> & WaitOptions): Promise<Outcome>;

  /** The same wait, for a message or a reply that has been sent. It works from any process. */
  outcome(request: { agent: string; messageId: string }, options?: WaitOptions): Promise<Outcome>;

  /**
   * Resolves once the task has ended or asked a question since this request, even if that is already past.
   * Given a task instead, once it has ended or has an open question. It follows a task that is continued under a new id.
   * Throws `wait_timeout` when `timeoutMs` runs out.
   */
  waitFor(requestOrTask: TaskRef & { messageId?: string }, options?: WaitOptions): Promise<TaskRecord<Data>>;

  /** Follows a task that was begun elsewhere: through the webhook that you gave its agent, or else through a new one. */
  watch(task: TaskRef, options?: WatchOptions<Data>): Promise<TaskRecord<Data>>;

  /** Fetches a task from its agent now, and takes the agent's word, even for a confirmed task. */
  sync(task: TaskRef): Promise<TaskRecord<Data>>;

  /** Asks the agent to cancel a task. One that has ended resolves to its record, so look at its `state`. */
  cancel(task: TaskRef & ({ taskId: string } | { messageId?: undefined })): Promise<TaskRecord<Data>>;
  /** Cancels a request's task. With no task yet, it does what `requests.cancel` does, and resolves to nothing. */
  cancel(request: TaskRef & { messageId?: string }): Promise<TaskRecord<Data> | undefined>;

  readonly agents: {
    /** Creates an agent, or replaces its whole configuration. */
    set(name: string, config?: AgentConfig): Promise<AgentRecord>;
    /** Changes only the fields that are given, so secrets need not be typed again. `null` clears a field. */
    update(name: string, changes: AgentChanges): Promise<AgentRecord>;
    get(name: string): Promise<AgentRecord | undefined>;
    list(options?: PageOptions): Promise<Page<AgentRecord>>;
    /** Plays one real conversation with the agent, and says what worked. */
    check(name: string, options?: CheckOptions): Promise<CheckResult>;
    /** Revokes its webhooks too. Its tasks stay. */
    delete(name: string): Promise<void>;
  };

  readonly webhooks: {
    /** Its tasks get its `data`, `labels` and deadlines from their first event. */
    create(agent: string, options?: WebhookOptions<Data>): Promise<WebhookCredentials>;
    /** Newest first. `kind`: those that you made with a name, those without, or those that the inbox made. */
    list(agent: string, filter?: PageOptions & { kind?: WebhookKind }): Promise<Page<WebhookRecord>>;
    /** Makes a new token, or takes the sender's. The old one stays valid for `overlapMs`, by default a day. */
    rotate(id: string, options?: { overlapMs?: number; token?: string }): Promise<WebhookCredentials>;
    /** Revokes it, everywhere within five seconds. */
    delete(id: string): Promise<void>;
  };

  readonly tasks: {
    get(task: TaskRef, options?: ContentOption): Promise<TaskRecord<Data> | undefined>;
    /** The task's answer, as `resultOf` gives it. */
    result(task: TaskRef, options?: ResultOptions): Promise<TaskResult | undefined>;
    /**
     * The bytes of the result's file `n`, from 0, however they came. `n` may also be the `sha256` of any stored part.
     *
     * @example
     * await pipeline(await inbox.tasks.file(task, 0), createWriteStream('report.pdf'));
     */
    file(task: TaskRef, n: number | string, options?: ResultOptions): Promise<TaskFile | undefined>;
    /** Newest first. */
    list(filter?: TaskFilter): Promise<Page<TaskRecord<Data>>>;
    /** Oldest first. */
    events(task: TaskRef, options?: PageOptions & ContentOption): Promise<Page<InboxEvent<'*', Data>>>;
    /** What the inbox sent for this task, oldest first. */
    requests(task: TaskRef, options?: PageOptions): Promise<Page<SentRequest>>;
    /**
     * The task's events from its first, each once and in order, as they happen. It ends after the terminal event.
     *
     * @example
     * for await (const event of inbox.tasks.stream(sent)) show(event);
     */
    stream(task: TaskRef, options?: TaskStreamOptions): AsyncIterable<InboxEvent<'*', Data>>;
    /**
     * Changes only the fields that are given; `null` clears one. A deadline counts from now, and can fire again.
     *
     * @example
     * await inbox.tasks.update(task, { labels: { reminded: 'yes' }, inputDeadlineMs: 2 * DAY });
     */
    update(task: TaskRef, changes: TaskChanges<Data>): Promise<TaskRecord<Data>>;
    /** What became of each event, for each subscriber. */
    deliveries(task: TaskRef, options?: PageOptions): Promise<Page<DeliveryProgress>>;
    /** Erases the task and all that is stored about it, events that subscribers are owed included. */
    delete(task: TaskRef): Promise<void>;
    /** Erases the tasks that have a label (`key:value`), and the webhooks, requests and messages that have it. */
    deleteMany(filter: { label: string | string[] }): Promise<{ erased: number }>;
  };

  readonly contexts: {
    get(
      context: { agent: string; contextId: string },
      options?: ContentOption,
    ): Promise<ContextRecord<Data> | undefined>;
  };

  readonly requests: {
    /** By messageId or by RPC id. It has `parts` while it has no task. */
    get(agent: string, id: string): Promise<(RequestRecord & { parts?: Part[] }) | undefined>;
    /** Newest first. */
    list(agent: string, filter?: RequestFilter): Promise<Page<RequestRecord>>;
    /** The sends that wait or went wrong, to any agent, newest first. */
    unanswered(filter?: UnansweredFilter): Promise<Page<RequestSummary>>;
    /** Sends a `failed` or `unknown` request again, from what is stored. The agent may get an `unknown` one twice. */
    resend(agent: string, id: string): Promise<RequestRecord>;
    /** Withdraws a queued request. For any other, workers cancel its task as soon as that is known. */
    cancel(agent: string, id: string): Promise<RequestRecord>;
    /** Erases a request that has no task. A queued one is then never sent. With `status`, only if it still has that. */
    delete(agent: string, id: string, options?: Pick<RequestFilter, 'status'>): Promise<void>;
  };

  readonly groups: {
    /**
     * Queues some sends, all or none, and emits one `group.ended` for them. The same id and options again change nothing.
     *
     * @example
     * await inbox.groups.create('trip-7', { members: { hotel: { agent: 'hotels', text: 'A room in Rome' } } });
     */
    create(id: string, options: GroupOptions<Data>): Promise<GroupRecord<Data>>;
    get(id: string, options?: GroupReadOptions): Promise<GroupRecord<Data> | undefined>;
    /** Newest first. */
    list(filter?: GroupFilter): Promise<Page<GroupRecord<Data>>>;
    /** Ends an open group as `canceled`, and cancels the members that have not ended. */
    cancel(id: string): Promise<GroupRecord<Data>>;
    /** Erases a group that has ended, and its event. Its members stay. */
    delete(id: string): Promise<void>;
  };

  readonly queue: {
    /** Stops all queued sends. Do this before workers start on a restored Redis, whose queues may hold requests that were sent. */
    hold(): Promise<{ held: boolean }>;
    release(): Promise<{ held: boolean }>;
  };

  /** Counts tasks and requests. A batch is done when `open`, `queued` and `pending` are all 0. */
  counts(filter?: CountFilter): Promise<Counts>;

  readonly notifications: {
    /** Newest first. */
    list(filter?: NotificationFilter): Promise<Page<NotificationRecord>>;
  };

  readonly events: {
    /** Follows events as they happen, for display. For work that must not be missed, subscribe. */
    stream(options?: StreamOptions): AsyncIterable<StreamItem<Data>>;
  };

  /** Counts and health, as the console's first page shows them. */
  overview(): Promise<Overview>;

  /** Metrics in Prometheus's text format. */
  metrics(): Promise<string>;

  /** The webhook routes, for Express or `node:http`. Mount them before any body parser. */
  router(): (request: IncomingMessage, response: ServerResponse, next?: (error?: unknown) => void) => void;

  /**
   * The same for Hono, Next.js and the like. The path must end in `/webhooks/<id>`.
   *
   * @example
   * app.all('/webhooks/:id', (c) => inbox.fetch(c.req.raw));
   */
  fetch(this: void, request: Request): Promise<Response>;

  /** Applies pushes, follows tasks, sends queued requests, calls HTTP subscribers and enforces retention, in this process. */
  startWorkers(): Promise<void>;

  /** Lets running work finish, for up to ten seconds, and disconnects. */
  close(): Promise<void>;
}
