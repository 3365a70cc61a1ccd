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
