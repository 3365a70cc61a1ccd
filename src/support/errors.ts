/** Every error code, with the HTTP status that the API answers it with. */
export const HTTP_STATUS = {
  invalid_input: 400,
  invalid_notification: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  subscriber_conflict: 409,
  message_conflict: 409,
  question_answered: 409,
  question_closed: 409,
  question_required: 409,
  result_incomplete: 409,
  file_not_copied: 409,
  task_ended: 409,
  direct_message: 409,
  too_many_turns: 409,
  request_conflict: 409,
  request_canceled: 409,
  group_conflict: 409,
  agent_without_url: 409,
  task_lost: 410,
  agent_deleted: 410,
  too_large: 413,
  unclear_answer: 422,
  rate_limited: 429,
  invalid_setting: 500,
  unsupported_format: 500,
  wrong_secret: 500,
  non_retryable: 500,
  internal: 500,
  archive_damaged: 500,
  agent_unreachable: 502,
  agent_unauthorized: 502,
  agent_error: 502,
  agent_task_not_found: 502,
  invalid_card: 502,
  token_refused: 502,
  token_unavailable: 502,
  authorize_failed: 502,
  invalid_response: 502,
  response_too_large: 502,
  rpc_id_mismatch: 502,
  context_mismatch: 502,
  task_id_reused: 502,
  incomplete_answer: 502,
  overloaded: 503,
  redis_unavailable: 503,
  keys_unavailable: 503,
  archive_unavailable: 503,
  workers_unavailable: 503,
  closed: 503,
  fetch_not_tried: 503,
  agent_timeout: 504,
  outcome_unknown: 504,
  wait_timeout: 504,
};

/** Stable names for what went wrong. New codes may be added; none is renamed. */
export type ErrorCode = keyof typeof HTTP_STATUS;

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
