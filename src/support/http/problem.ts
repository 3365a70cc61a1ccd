import { STATUS_CODES, type ServerResponse } from 'node:http';
import { HTTP_STATUS, InboxError } from '../errors.js';

/** The error of a send carries its request. */
type Problem = InboxError & { request?: { status: string } };

function statusOf(error: Problem): number {
  // The HTTP status follows the request's status, since callers must tell "failed" from "unknown".
  if (error.request) return error.request.status === 'failed' ? 502 : 504;
  return HTTP_STATUS[error.code];
}

/** An HTTP response that is not tied to any server. */
export interface Answer {
  status: number;
  headers: Record<string, string>;
  body: string;
}

export function sendAnswer(response: ServerResponse, { status, headers, body }: Answer): void {
  response.writeHead(status, { 'content-length': Buffer.byteLength(body), ...headers });
  response.end(body);
}

/** An RFC 9457 problem. */
export function problemAnswer(
  error: Problem,
  stringify: (value: unknown) => string = JSON.stringify,
): Answer {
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
  return { status, headers, body: stringify(problem) };
}

/** The error to show a caller. An unexpected one is reported, and its message kept from the caller. */
export function asInboxError(error: unknown, report: (error: unknown) => void): InboxError {
  if (error instanceof InboxError) return error;
  report(error);
  return new InboxError('internal', 'An unexpected error occurred; the log has the cause');
}
