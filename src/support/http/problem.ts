import { STATUS_CODES, type ServerResponse } from 'node:http';
import { InboxError, type ErrorCode } from '../errors.js';

const STATUS_OF: Record<ErrorCode, number> = {
  invalid_input: 400,
  invalid_notification: 400,
  unauthorized: 401,
  not_found: 404,
  subscriber_conflict: 409,
  message_conflict: 409,
  question_answered: 409,
  question_closed: 409,
  question_required: 409,
  result_incomplete: 409,
  task_ended: 409,
  direct_message: 409,
  too_many_turns: 409,
  request_conflict: 409,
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

/** The error of a send carries its request. */
type Problem = InboxError & { request?: { status: string } };

function statusOf(error: Problem): number {
  // The HTTP status follows the request's status, since callers must tell "failed" from "unknown".
  if (error.request) return error.request.status === 'failed' ? 502 : 504;
  return STATUS_OF[error.code];
}

/** A response, before it takes the form of any server's. */
export interface Answer {
  status: number;
  headers: Record<string, string>;
  body: string;
}

export function sendAnswer(response: ServerResponse, { status, headers, body }: Answer): void {
  response.writeHead(status, { ...headers, 'content-length': Buffer.byteLength(body) });
  response.end(body);
}

/** An RFC 9457 problem. */
export function problemAnswer(error: Problem): Answer {
  const status = statusOf(error);
  const headers: Answer['headers'] = { 'content-type': 'application/problem+json' };
  if (status === 401) headers['www-authenticate'] = 'Bearer';
  if (status === 429 || status === 503) headers['retry-after'] = '1';
  const problem = {
    type: 'about:blank',
    title: STATUS_CODES[status],
    status,
    code: error.code,
    detail: error.message,
    request: error.request,
  };
  return { status, headers, body: JSON.stringify(problem) };
}

/** The error to show a caller. An unexpected one is reported, and its message kept from the caller. */
export function asInboxError(error: unknown, report: (error: unknown) => void): InboxError {
  if (error instanceof InboxError) return error;
  report(error);
  return new InboxError('internal', 'An unexpected error occurred; the log has the cause');
}
