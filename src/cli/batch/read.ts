// Reads the file of `send --file`. A file has one format, so that no stray line is taken for a message.
import { readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import {
  partsSchema,
  sendOptionsSchema,
  textSchema,
  type Content,
  type SendOptions,
} from '../../requests/options.js';
import { isObject } from '../../support/objects.js';
import { UNDECODABLE } from '../../support/text.js';
import { validate } from '../../support/validate.js';
import { readSavedJson } from '../json-file.js';
import { isPlainlyHeader, readCsv } from './csv.js';
import { errorAt, refusal, type Entry } from './entry.js';

export interface Line {
  where: string;
  content: Content;
  options: SendOptions;
}

const lineSchema = sendOptionsSchema.extend({ text: textSchema.optional(), parts: partsSchema.optional() });

/** Text may begin with a bracket too, as "[urgent] Call back" does. */
const JSON_START = /^(\{|\[\s*($|[[\]{"]))/;
const COMMENT_OR_FENCE = /^(```|~~~|\/\/|\/\*|#+(\s|$))/;

const NOT_TEXT = {
  '\0': 'has a NUL, as a workbook or another binary file does',
  [UNDECODABLE]: 'is not UTF-8',
};

function readLines(file: string): string[] {
  let text: string;
  try {
    text = legacyHookDecode(readFileSync(file));
  } catch (error) {
    throw refusal(file, `cannot be read (${(error as NodeJS.ErrnoException).code})`);
  }
  const lines = text.split(/\r\n?|\n/);
  for (const [character, cause] of Object.entries(NOT_TEXT)) {
    const bad = lines.findIndex((line) => line.includes(character));
    if (bad >= 0) throw refusal(`${file}, line ${bad + 1}`, `${cause}; save the file as UTF-8 text or CSV`);
  }
  // Files that have been joined keep their byte-order marks, and some programs of Windows end a file with Ctrl-Z.
  return lines.map((line) => line.replace(/^\ufeff/, '').replace('\u001a', ''));
}

type TextEntry = Entry & { value: string };

const parseJson = (text: string, where: string): unknown => readSavedJson(Buffer.from(text), where);

/** One JSON value over all the lines, or one on each. */
function readJsonEntries(file: string, lines: string[], filled: TextEntry[]): Entry[] {
  const spread = (where: string, json: unknown): Entry[] =>
    Array.isArray(json)
      ? json.map((value: unknown, index) => ({ where: `${where}, item ${index + 1}`, value }))
      : [{ where, value: json }];
  const first = filled[0]?.value ?? '';
  if (JSON_START.test(first) && !/^(\{.*\},?|\[.*\])$/s.test(first))
    return spread(file, parseJson(lines.join('\n'), file));
  return filled.flatMap(({ where, value }) => {
    if (!JSON_START.test(value) && !value.startsWith('"'))
      throw refusal(where, 'is not JSON, though the file is; remove the line, or write it as {"text": "…"}');
    return spread(where, parseJson(value, where));
  });
}

function readEntries(file: string): Entry[] {
  const lines = readLines(file);
  const filled = lines
    .map((line, index) => ({ where: `${file}, line ${index + 1}`, value: line.trim() }))
    .filter(({ value }) => value !== '');
  const first = filled[0]?.value;
  if (first === undefined) return [];
  if (/\.[ct]sv$/i.test(file)) return readCsv(file, lines);
  const isJson = /\.(json|jsonl|ndjson)$/i.test(file) || JSON_START.test(first);
  // Excel saves "Unicode text" as a .txt file with tabs, and a pipe has no name to go by.
  if (!isJson && (isPlainlyHeader(first) || /^sep=.$/i.test(first))) return readCsv(file, lines);
  if (isJson || filled.some(({ value }) => JSON_START.test(value)))
    return readJsonEntries(file, lines, filled);
  const stray = filled.find(({ value }) => COMMENT_OR_FENCE.test(value));
  if (stray)
    throw refusal(
      stray.where,
      'looks like a comment or a code fence; remove it, or send it from JSON or CSV',
    );
  const header = filled.find(({ value }) => isPlainlyHeader(value));
  if (header)
    throw refusal(header.where, 'looks like the header of a table; give the file a name that ends in .csv');
  return filled;
}

function toLine({ where, value }: Entry): Line {
  try {
    if (typeof value !== 'string' && !isObject(value))
      throw new Error('must be text, or an object with "text"');
    const { text, parts, ...options } = validate(lineSchema, isObject(value) ? value : { text: value });
    const content = text ?? parts;
    if (content === undefined || (text && parts)) throw new Error('must have exactly one of text and parts');
    return { where, content, options };
  } catch (error) {
    throw errorAt(where, error);
  }
}

/** The messages of a file of text, JSON, JSON Lines or CSV. Throws for the first line that is not a message. */
export function readBatch(file: string): Line[] {
  const lines = readEntries(file).map(toLine);
  if (lines.length === 0) throw refusal(file, 'has no messages');
  return lines;
}
