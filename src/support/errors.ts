/** Stable names for what went wrong. New codes may be added; none is renamed. */
export type ErrorCode =
  | 'invalid_setting'
  | 'invalid_input'
  | 'invalid_notification'
  | 'unauthorized'
  | 'not_found'
  | 'too_large'
  | 'rate_limited'
  | 'overloaded'
  | 'redis_unavailable'
  | 'keys_unavailable'
  | 'archive_unavailable'
  | 'archive_damaged'
  | 'workers_unavailable'
  | 'unsupported_format'
  | 'wrong_secret'
  | 'subscriber_conflict'
  | 'message_conflict'
  | 'question_answered'
  | 'question_closed'
  | 'question_required'
  | 'unclear_answer'
  | 'result_incomplete'
  | 'task_ended'
  | 'task_lost'
  | 'direct_message'
  | 'wait_timeout'
  | 'agent_without_url'
  | 'agent_unreachable'
  | 'agent_unauthorized'
  | 'agent_timeout'
  | 'agent_error'
  | 'agent_task_not_found'
  | 'invalid_card'
  | 'invalid_response'
  | 'response_too_large'
  | 'rpc_id_mismatch'
  | 'context_mismatch'
  | 'task_id_reused'
  | 'outcome_unknown'
  | 'incomplete_answer'
  | 'agent_deleted'
  | 'fetch_not_tried'
  | 'token_refused'
  | 'token_unavailable'
  | 'authorize_failed'
  | 'too_many_turns'
  | 'request_conflict'
  | 'non_retryable'
  | 'closed'
  | 'internal';

/** The base of every error that the inbox throws. Branch on `code`, not on the message. */
export class InboxError extends Error {
  override name = 'InboxError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

/** Throw this from a handler to make the event a dead letter at once, with no retries. */
export class NonRetryableError extends InboxError {
  override name = 'NonRetryableError';

  constructor(message: string, options?: { cause?: unknown }) {
    super('non_retryable', message, options);
  }
}
