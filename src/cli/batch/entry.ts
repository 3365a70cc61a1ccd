import { InboxError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';

/** A message as the file has it, before it is checked. `where` names its place, for errors. */
export interface Entry {
  where: string;
  value: unknown;
}

export const refusal = (where: string, cause: string): InboxError =>
  new InboxError('invalid_input', `${where}: ${cause}`);

/** Gives an error the place in the file that caused it. */
export const errorAt = (where: string, error: unknown): InboxError =>
  new InboxError(error instanceof InboxError ? error.code : 'invalid_input', `${where}: ${messageOf(error)}`);
