import { z } from 'zod';
import type { AgentRecord, WebhookCredentials, WebhookRecord } from '../agents/types.js';
import { agentConfigSchema, oauth2Schema } from '../config/agent.js';
import { TASK_STATES, type Artifact, type Message } from '../protocol/model.js';
import type { TaskResult } from '../queries/result.js';
import type { Counts, Overview } from '../queries/types.js';
import { partSchema } from '../requests/options.js';
import {
  OUTCOMES,
  type BacklogEntry,
  type DeliveryProgress,
  type SubscriberRecord,
} from '../subscribers/types.js';
import type { ErrorCode } from '../support/errors.js';
import type { Page } from '../support/paging.js';
import { EVENT_PATTERNS, EVENT_TYPES } from '../tasks/events.js';
import {
  REQUEST_STATUSES,
  SOURCES,
  VERDICTS,
  type ContextRecord,
  type NotificationRecord,
  type RequestRecord,
  type TaskRecord,
} from '../tasks/records.js';

/** The schemas that have a name in the OpenAPI document. */
export const components = z.registry<{ id: string }>();

function named<Schema extends z.ZodType>(id: string, schema: Schema): Schema {
  components.add(schema, { id });
  return schema;
}

export function pageOf<Item>(item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return z.object({ items: z.array(item), nextCursor: z.string().nullable() });
}

const text = z.string();
const count = z.int();
const time = z.string().meta({ format: 'date-time' });
const metadata = z.record(text, z.unknown());
const labels = z.record(text, text);
const byVerdict = z.record(z.enum(VERDICTS), count);
const part = named('Part', partSchema);
const extras = { extensions: z.array(text).optional(), metadata: metadata.optional() };
const datedError = z.object({ code: text as z.ZodType<ErrorCode>, message: text, at: time });
const attempt = z.object({ at: time, error: text, stack: text.optional(), died: z.literal(true).optional() });

const message = named(
  'Message',
  z.object({
    messageId: text.optional(),
    role: z.enum(['user', 'agent']),
    parts: z.array(part),
    taskId: text.optional(),
    contextId: text.optional(),
    referenceTaskIds: z.array(text).optional(),
    ...extras,
  }),
) satisfies z.ZodType<Message>;

const artifact = named(
  'Artifact',
  z.object({
    artifactId: text,
    name: text.optional(),
    description: text.optional(),
    parts: z.array(part),
    ...extras,
  }),
) satisfies z.ZodType<Artifact>;

const status = named('TaskStatus', z.object({ message: message.optional(), timestamp: time.optional() }));

export const task = named(
  'Task',
  z.object({
    agent: text,
    taskId: text,
    contextId: text.optional(),
    state: z.enum(TASK_STATES),
    status,
    artifacts: z.array(artifact),
    drafts: z.array(text).optional(),
    history: z.array(message),
    metadata,
    data: z.unknown().optional(),
    labels,
    referenceTaskIds: z.array(text).optional(),
    openQuestion: text.optional(),
    continuedAs: text.optional(),
    prompt: text.optional(),
    cancelRequest: z.object({ at: time, error: text.optional() }).optional(),
    push: z
      .object({ mode: z.enum(['inline', 'registered', 'streaming', 'polling']), reason: text.optional() })
      .optional(),
    confirmed: z.boolean(),
    fetchError: datedError.optional(),
    missing: datedError.optional(),
    contentError: z.object({ code: text as z.ZodType<ErrorCode>, message: text }).optional(),
    createdAt: time,
    updatedAt: time,
    endedAt: time.optional(),
    overdueAt: time.optional(),
    lostAt: time.optional(),
  }),
) satisfies z.ZodType<TaskRecord>;

export const request = named(
  'Request',
  z.object({
    agent: text,
    rpcId: text,
    messageId: text,
    status: z.enum(REQUEST_STATUSES),
    taskId: text.optional(),
    contextId: text.optional(),
    inReplyTo: text.optional(),
    referenceTaskIds: z.array(text).optional(),
    message: message.optional(),
    error: z
      .object({
        code: text as z.ZodType<ErrorCode>,
        message: text,
        rpcCode: count.optional(),
        retryAfterMs: count.optional(),
      })
      .optional(),
    createdAt: time,
    updatedAt: time,
  }),
) satisfies z.ZodType<RequestRecord>;

export const result = named(
  'TaskResult',
  z.object({ text, data: z.array(z.unknown()), files: z.array(part) }),
) satisfies z.ZodType<TaskResult>;

export const counts = named(
  'Counts',
  z.object({
    tasks: z.record(z.enum(['open', 'overdue', 'lost', 'blocked', ...TASK_STATES]), count),
    requests: z.record(z.enum(['queued', 'pending', 'failed', 'unknown']), count),
  }),
) satisfies z.ZodType<Counts>;

export const sentRequest = request.extend({ parts: z.array(part) });

export const event = named(
  'Event',
  z.object({
    id: text,
    type: z.enum(EVENT_TYPES).or(text).describe('Later versions may add types.'),
    seq: count,
    agent: text,
    taskId: text.optional(),
    contextId: text.optional(),
    source: z.enum(SOURCES),
    at: time,
    data: z.unknown().optional(),
    labels,
    status: status.optional(),
    metadata: metadata.optional(),
    task: task.optional(),
    artifact: artifact.optional(),
    append: z.boolean().optional(),
    message: message.optional(),
    request: request.optional(),
    waitingOn: z.enum(['agent', 'input']).optional(),
  }),
);

export const context = named(
  'Context',
  z.object({
    agent: text,
    contextId: text,
    tasks: z.array(task),
    messages: z.array(message),
    artifacts: z.array(
      z.object({ name: text, versions: z.array(z.object({ taskId: text, artifactId: text })) }),
    ),
  }),
) satisfies z.ZodType<ContextRecord>;

const queueState = z.object({
  waitingFor: z.enum(['limit', 'held', 'retry-after', 'unreachable', 'refusals']).optional(),
  since: time.optional(),
  message: text.optional(),
});

export const agent = named(
  'Agent',
  z.object({
    name: text,
    ...agentConfigSchema.omit({ headers: true }).shape,
    oauth2: oauth2Schema.omit({ clientSecret: true }).optional(),
    headerNames: z.array(text),
    queue: queueState,
    stats: z.object({
      lastPushAt: time.optional(),
      pushes: byVerdict,
      endings: z.object({ push: count, response: count, poll: count, stream: count }),
    }),
    createdAt: time,
    updatedAt: time,
  }),
) satisfies z.ZodType<AgentRecord>;

export const webhook = named(
  'Webhook',
  z.object({
    id: text,
    agent: text,
    scope: z.enum(['task', 'agent']),
    url: text,
    taskId: text.optional(),
    name: text.optional(),
    messageId: text.optional(),
    data: z.unknown().optional(),
    labels: labels.optional(),
    deadlineMs: count.optional(),
    inputDeadlineMs: count.optional(),
    overlapUntil: time.optional(),
    createdAt: time,
  }),
) satisfies z.ZodType<WebhookRecord>;

const pushConfig = { id: text, url: text, token: text };
const credentials = text.optional();

export const webhookCredentials = named(
  'WebhookCredentials',
  webhook.extend({
    token: text,
    pushNotificationConfig: z.object({
      ...pushConfig,
      authentication: z.object({ scheme: text, credentials }),
    }),
    legacyPushNotificationConfig: z.object({
      ...pushConfig,
      authentication: z.object({ schemes: z.array(text), credentials }),
    }),
  }),
) satisfies z.ZodType<Omit<WebhookCredentials, 'pushNotificationConfig'>>;

export const subscriber = named(
  'Subscriber',
  z.object({
    name: text,
    kind: z.enum(['handlers', 'http']),
    url: text.optional(),
    events: z.array(z.enum(EVENT_PATTERNS)),
    retry: z.object({ attempts: count, delayMs: count }),
    agents: z.array(text).optional(),
    labels: labels.optional(),
    headerNames: z.array(text).optional(),
    paused: z.boolean(),
    health: z.enum(['ok', 'failing', 'absent']),
    lastError: z.object({ message: text, at: time }).optional(),
    nextTryAt: time.optional(),
    queue: queueState.optional(),
    overlapUntil: time.optional(),
    replays: count,
    backlog: count,
    deadLetters: count,
    createdAt: time,
  }),
) satisfies z.ZodType<SubscriberRecord>;

export const deliveryProgress = named(
  'DeliveryProgress',
  z.object({
    subscriber: text,
    outcomes: z.array(z.object({ seq: count, outcome: z.enum(OUTCOMES), at: time.optional() })),
    nextTryAt: time.optional(),
    doneSeq: count,
    lastSeq: count,
    attempts: z.array(attempt),
    deadSeqs: z.array(count),
  }),
) satisfies z.ZodType<DeliveryProgress>;

export const backlogEntry = named(
  'BacklogEntry',
  z.object({
    agent: text,
    taskId: text.optional(),
    isReplay: z.boolean(),
    attempts: z.array(attempt),
    nextTryAt: time.optional(),
  }),
) satisfies z.ZodType<BacklogEntry>;

export const deadLetter = named(
  'DeadLetter',
  z.object({ id: text, subscriber: text, event, attempts: z.array(attempt), at: time }),
);

export const notification = named(
  'Notification',
  z.object({
    id: text,
    at: time,
    source: z.enum(SOURCES),
    verdict: z.enum(VERDICTS),
    reason: text.optional(),
    agent: text.optional(),
    taskId: text.optional(),
    webhookId: text.optional(),
    kind: z.enum(['snapshot', 'status', 'artifact', 'message']).optional(),
    state: z.enum(TASK_STATES).optional(),
    update: z.unknown().optional(),
  }),
) satisfies z.ZodType<NotificationRecord>;

export const overview = named(
  'Overview',
  z.object({
    tasks: z.object({ open: count, waiting: count }),
    queue: z.object({ jobs: count, oldestAgeMs: count }),
    backlog: count,
    deadLetters: count,
    activity: z.array(z.object({ at: time, pushes: byVerdict })),
    processes: z.array(z.object({ id: text, roles: z.array(text), startedAt: time, seenAt: time })),
    redis: z.object({
      usedBytes: count,
      maxBytes: count.optional(),
      partitions: count,
      risks: z.array(text),
    }),
    storage: z.object({
      liveBytes: count,
      packedBytes: count,
      archivedBytes: count,
      warnings: z.array(text),
    }),
    publicUrl: text.optional(),
  }),
) satisfies z.ZodType<Overview>;

export const problem = named(
  'Problem',
  z.object({ type: text, title: text, status: count, code: text, detail: text, request: request.optional() }),
);
