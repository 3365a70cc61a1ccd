import { z } from 'zod';

export const streamIdSchema = z.string().regex(/^\d{1,16}-\d{1,16}$/);

export interface StreamEntry {
  /** Which of the merged streams it is from. */
  stream: number;
  id: string;
  value: string;
}

function compareStreamIds(a: string, b: string): number {
  const sequence = (id: string): number => Number(id.slice(id.indexOf('-') + 1));
  return parseInt(a) - parseInt(b) || sequence(a) - sequence(b);
}

/** The entries of several one-field streams, oldest first. */
export function mergeStreams(ranges: [id: string, fields: string[]][][]): StreamEntry[] {
  return ranges
    .flatMap((range, stream) => range.map(([id, fields]) => ({ stream, id, value: fields[1] ?? '' })))
    .sort((a, b) => compareStreamIds(a.id, b.id));
}
