import { readJson } from '../protocol/json.js';
import { InboxError } from '../support/errors.js';
import { messageOf } from '../support/text.js';

/** Reads JSON that a person has saved. The parser does not always say where it stopped, so the error names the usual causes. */
export function readSavedJson(bytes: Buffer, where: string): unknown {
  try {
    return readJson(bytes, 'invalid_input', where);
  } catch (error) {
    const message = messageOf(error);
    if (!message.includes('is not valid JSON')) throw error;
    throw new InboxError(
      'invalid_input',
      `${message}; JSON has no comments, code fences, trailing commas or NaN`,
    );
  }
}
