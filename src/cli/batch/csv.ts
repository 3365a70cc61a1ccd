import { CsvError, parse } from 'csv-parse/sync';
import { note } from '../output.js';
import { refusal, type Entry } from './entry.js';

/** A row with a cell `text`. The groups hold the delimiter before and after that cell. */
const HEADER = /(?:^|([,;\t|])) *(?:" *)?text *(?:" *)?(?:$|([,;\t|]))/i;

const TOTALS = /^((grand |sub)?totals?|sum):?$/i;

/** For a file whose name does not say that it is CSV. Prose has a space after a comma, as in "Fix the title, text, and date". */
export const isPlainlyHeader = (line: string): boolean => /(^|[,;\t|])"?text"?($|[,;\t|](?! ))/i.test(line);

/** The columns that are not labels, by their names without case or separators. */
const FIELDS = new Map([
  ['text', 'text'],
  ['messageid', 'messageId'],
]);

const fieldOf = (name: string): string | undefined => FIELDS.get(name.toLowerCase().replace(/[ _-]/g, ''));

interface Row {
  where: string;
  cells: string[];
}

function readRows(file: string, lines: string[], skipped: number, delimiter: string): Row[] {
  const rows: Row[] = [];
  let line = skipped + 1;
  try {
    parse(lines.slice(skipped).join('\n'), {
      delimiter,
      trim: true,
      relax_column_count: true,
      on_record: (cells, { lines: read }) => {
        if (cells.some(Boolean))
          rows.push({ where: `${file}, line ${line}`, cells: cells.map((cell) => cell.trim()) });
        line = skipped + read + 1;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    // The library's own message quotes the content.
    throw refusal(
      `${file}, line ${line}`,
      'has a stray quote; put the whole cell in quotes, and write a quote inside it as ""',
    );
  }
  return rows;
}

function toEntry(names: string[], { where, cells }: Row): Entry {
  if (cells.length < names.findLastIndex(Boolean) + 1 || cells.slice(names.length).some(Boolean))
    throw refusal(
      where,
      `has ${cells.length} of the header's ${names.length} columns; quote a cell that holds the delimiter, and remove any footer`,
    );
  const fields: Record<string, string> = { text: '' };
  const labels: [string, string][] = [];
  for (const [index, name] of names.entries()) {
    const [cell, field] = [cells[index], fieldOf(name)];
    if (!cell) continue;
    if (name === '') throw refusal(where, `column ${index + 1} has a value, but no name in the header`);
    if (field) fields[field] = cell;
    else labels.push([name, cell]);
  }
  if (TOTALS.test(fields.text as string)) throw refusal(where, 'looks like a row of totals; remove it');
  return { where, value: { ...fields, labels: Object.fromEntries(labels) } };
}

/** A message for each row under the header. Any column but `text` and `messageId` is a label. */
export function readCsv(file: string, lines: string[]): Entry[] {
  const start = lines.findIndex((line) => HEADER.test(line));
  if (start < 0) throw refusal(file, 'has no header with a column "text", such as: text,customer');
  if (lines.slice(0, start).some((line) => /\w/.test(line) && !/^"?sep=/i.test(line)))
    note(`${file}: the header is on line ${start + 1}, and the lines above it are left out`);
  // A file with one column has no delimiter, so its commas are part of the text.
  const [, before, after] = HEADER.exec(lines[start] as string) as RegExpExecArray;
  const [header, ...rows] = readRows(file, lines, start, before ?? after ?? '\0') as [Row, ...Row[]];
  const keys = header.cells.filter(Boolean).map((name) => fieldOf(name) ?? name);
  const doubled = keys.find((key, index) => keys.indexOf(key) < index);
  if (doubled !== undefined) throw refusal(header.where, `has the column "${doubled}" twice`);
  // Exports that have been joined repeat their header.
  return rows
    .filter(({ cells }) => String(cells) !== String(header.cells))
    .map((row) => toEntry(header.cells, row));
}
