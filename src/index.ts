export { InboxError, NonRetryableError, RequestError, type ErrorCode } from './errors.js';
export { createInbox } from './library/create-inbox.js';
export { textOf } from './protocol/text.js';

export type {
  AgentConfig,
  AgentRecord,
  ReplyOptions,
  SendOptions,
  WebhookCredentials,
  WebhookRecord,
} from './agents/types.js';
export type { InboxOptions } from './config/options.js';
export type { HandlerContext, Handlers, Inbox } from './library/inbox.js';
export type { Artifact, Message, Part, TaskState, TaskStatus } from './protocol/model.js';
export type { Overview, TaskFilter } from './queries/types.js';
export type { DeadLetter, SubscribeOptions, SubscriberRecord, Subscription } from './subscribers/types.js';
export type { EventPattern, EventType, InboxEvent } from './tasks/events.js';
export type {
  ContextRecord,
  NotificationRecord,
  Page,
  RequestRecord,
  TaskRecord,
  TaskRef,
} from './tasks/records.js';
