// Reads the streams that `journal.lua` writes. A line's id is its entry's, with ".<index>" from the second line on.
import { z } from 'zod';

export const lineIdSchema = z.string().regex(/^\d{1,16}-\d{1,16}(\.\d{1,3})?$/);

type Range = [id: string, fields: string[]][];

export interface Line {
  /** Which of the merged streams it is from. */
  stream: number;
  id: string;
  text: string;
}

export const entryIdOf = (lineId: string): string => lineId.split('.')[0] as string;

export function compareIds(a: string, b: string): number {
  const numberAfter = (id: string, mark: string): number =>
    id.includes(mark) ? parseInt(id.slice(id.indexOf(mark) + 1)) : 0;
  return (
    parseInt(a) - parseInt(b) ||
    numberAfter(a, '-') - numberAfter(b, '-') ||
    numberAfter(a, '.') - numberAfter(b, '.')
  );
}

/** The entries of several streams, oldest first. */
export function mergeEntries(ranges: Range[]): Line[] {
  return ranges
    .flatMap((range, stream) => range.map(([id, fields]) => ({ stream, id, text: fields[1] ?? '' })))
    .sort((a, b) => compareIds(a.id, b.id));
}

export function linesOf({ stream, id, text }: Line): Line[] {
  return text
    .split('\n')
    .map((line, index) => ({ stream, id: index > 0 ? `${id}.${index}` : id, text: line }));
}
