export { InboxError, NonRetryableError, RequestError, type ErrorCode } from './support/errors.js';
export { createInbox } from './library/create-inbox.js';
export { textOf } from './protocol/text.js';

export type {
  AgentConfig,
  AgentRecord,
  Content,
  ReplyOptions,
  SendOptions,
  TaskOptions,
  WaitOptions,
  WebhookCredentials,
  WebhookRecord,
} from './agents/types.js';
export type { InboxOptions } from './config/options.js';
export type { HandlerContext, Handlers, Inbox } from './library/inbox.js';
export type { Artifact, Message, Part, TaskState, TaskStatus } from './protocol/model.js';
export type { NotificationFilter, Overview, StreamItem, StreamOptions, TaskFilter } from './queries/types.js';
export type {
  DeadLetter,
  DeliveryProgress,
  RetryOptions,
  SubscribeOptions,
  SubscriberConfig,
  SubscriberRecord,
  Subscription,
} from './subscribers/types.js';
export type { EventPattern, EventType, InboxEvent } from './tasks/events.js';
export type {
  ContextRecord,
  NotificationRecord,
  Page,
  PageOptions,
  RequestRecord,
  SentRequest,
  TaskRecord,
  TaskRef,
} from './tasks/records.js';
