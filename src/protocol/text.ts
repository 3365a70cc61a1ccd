import { truncate } from '../support/text.js';
import type { Part } from './model.js';

/**
 * The text parts of a message or an artifact, joined. Other parts are left out.
 *
 * @example
 * const question = textOf(event.status.message);
 */
export function textOf(content: { parts: Part[] } | undefined): string {
  return content?.parts.map((part) => part.text ?? '').join('') ?? '';
}

const PROMPT_LENGTH = 200;

/** The beginning of a message's text, for a list. */
export function promptOf(message: { parts: Part[] } | undefined): string | undefined {
  return truncate(textOf(message).trim(), PROMPT_LENGTH).replace(/\p{Cs}/gu, '') || undefined;
}
