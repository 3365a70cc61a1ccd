export { InboxError, NonRetryableError, type ErrorCode } from './support/errors.js';
export { RequestError } from './requests/errors.js';
export { createInbox } from './library/create-inbox.js';
export { questionOf, resultOf, textOf } from './tasks/readers.js';

export type { AgentRecord, WebhookCredentials, WebhookOptions, WebhookRecord } from './agents/types.js';
export type { AgentChanges, AgentConfig } from './config/agent.js';
export type { TaskChanges } from './actions/update.js';
export type { WaitOptions } from './queries/wait-until.js';
export type { TaskFile } from './files/read.js';
export type { Content, ReplyOptions, SendOptions, TaskOptions } from './requests/options.js';
export type { Page, PageOptions } from './support/paging.js';
export type { InboxOptions, RetryOptions } from './config/options.js';
export type { HandlerContext, Handlers, Inbox } from './library/inbox.js';
export type { Artifact, Message, Part, TaskState, TaskStatus } from './protocol/model.js';
export type {
  Counts,
  NotificationFilter,
  Overview,
  StreamItem,
  StreamOptions,
  TaskFilter,
  TaskStreamOptions,
  UnansweredFilter,
} from './queries/types.js';
export type {
  DeadLetter,
  DeliveryProgress,
  ReplayOptions,
  SubscribeOptions,
  SubscriberChanges,
  SubscriberConfig,
  SubscriberRecord,
  Subscription,
} from './subscribers/types.js';
export type { EventPattern, EventType, InboxEvent } from './tasks/events.js';
export type {
  ContextRecord,
  NotificationRecord,
  RequestRecord,
  RequestSummary,
  SentRequest,
  TaskRecord,
  TaskRef,
  TaskResult,
} from './tasks/records.js';
export type { ResultOptions } from './tasks/result.js';
export type { GroupFilter, GroupMember, GroupOptions } from './groups/options.js';
export type { GroupRecord, Outcome } from './tasks/outcomes.js';
export type { AuditEntry, KeyOptions, KeyRecord } from './access/types.js';
