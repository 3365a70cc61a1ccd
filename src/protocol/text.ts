import { truncate } from '../support/text.js';
import type { Part } from './model.js';

/** An artifact's text. Its parts are chunks, which may end in the middle of a word. */
export function chunksText(parts: Part[]): string {
  return parts.map(({ text = '' }) => text).join('');
}

/** A message's text. Each of its parts stands by itself. */
export function linesText(parts: Part[]): string {
  return parts.flatMap(({ text }) => text || []).join('\n');
}

/** The text of a message or an artifact. */
export function textOf(content: { parts: Part[] } | undefined): string {
  if (!content) return '';
  return 'role' in content ? linesText(content.parts) : chunksText(content.parts);
}

const PROMPT_LENGTH = 200;

/** The beginning of a message's text, for a list. */
export function promptOf(message: { parts: Part[] } | undefined): string | undefined {
  return truncate(linesText(message?.parts ?? []).trim(), PROMPT_LENGTH).replace(/\p{Cs}/gu, '') || undefined;
}
