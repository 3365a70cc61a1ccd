import { InboxError, type ErrorCode } from '../support/errors.js';
import type { RequestRecord } from '../tasks/records.js';

/** A request did not lead to a task. `request.status` says whether the agent may have received it. */
export class RequestError extends InboxError {
  override name = 'RequestError';
  readonly request: RequestRecord;

  constructor(code: ErrorCode, message: string, request: RequestRecord) {
    super(code, message);
    this.request = request;
  }
}

export function requestError(record: RequestRecord): RequestError {
  const { code = 'outcome_unknown', message = 'The agent has not answered' } = record.error ?? {};
  return new RequestError(code, message, record);
}

export function answeredOrThrow(record: RequestRecord): RequestRecord {
  if (record.status !== 'answered') throw requestError(record);
  return record;
}

/** For a caller who goes on to read the outcome, which tells of a failed or unknown request too. */
export function requestOfError(error: unknown): RequestRecord {
  if (error instanceof RequestError) return error.request;
  throw error;
}
