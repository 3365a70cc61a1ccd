// From a form's fields to the body of a PUT or a PATCH.
import { isObject } from '../../support/objects.js';
import { parsePeriod, period } from '../format.js';
import type { Fields } from '../ui/forms.js';

/** How one field is named in the API, as a path, and how its text is shown and read. */
export interface Setting {
  path: string;
  label: string;
  hint?: string;
  placeholder?: string;
  kind?: 'text' | 'secret' | 'number' | 'period' | 'words' | 'flag';
  /** Its words are names of agents, so one that names none is flagged. */
  namesAgents?: boolean;
  /** By value. The first is the default. */
  choices?: Record<string, string>;
}

export function shownValue(record: object | undefined, { path, kind }: Setting): string {
  const value = path
    .split('.')
    .reduce<unknown>((inner, name) => (isObject(inner) ? inner[name] : undefined), record);
  if (value === undefined || value === false) return '';
  if (kind === 'period') return period(value as number);
  return kind === 'flag' ? 'on' : [value as string | string[]].flat().join(' ');
}

function readValue(text: string, { label, kind }: Setting): unknown {
  if (text === '') return null;
  if (kind === 'flag') return true;
  if (kind === 'words') return text.split(/[\s,]+/).filter(Boolean);
  if (kind !== 'number' && kind !== 'period') return text;
  const value = kind === 'period' ? parsePeriod(text) : Number(text);
  if (value !== undefined && Number.isFinite(value)) return value;
  throw new Error(
    `${label}: must be ${kind === 'period' ? 'a time with its unit, such as 90 min or 2 d' : 'a number'}.`,
  );
}

/** Only what the user has changed, so that a stored secret stays and another person's edit is not undone. */
export function changesIn(fields: Fields, settings: Setting[], before?: object): Record<string, unknown> {
  const changes: Record<string, unknown> = {};
  for (const setting of settings) {
    const text = fields[setting.path]?.trim() ?? '';
    if (text === shownValue(before, setting)) continue;
    const [name = '', inner] = setting.path.split('.');
    const value = readValue(text, setting);
    changes[name] = inner === undefined ? value : { ...(changes[name] as object), [inner]: value };
  }
  return changes;
}

/** Lines of "name: value". A line may be a bare secret, so no error quotes one. */
export function readPairs(label: string, text = ''): Record<string, string> {
  const lines = text.split('\n').filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line, index) => {
      const [, name, value] = /^\s*([^:]*[^:\s])\s*:\s*(\S.*?)\s*$/s.exec(line) ?? [];
      if (name === undefined || value === undefined)
        throw new Error(`${label}: line ${index + 1} must have the form "Name: value", with a value.`);
      return [name, value];
    }),
  );
}

const unlessEmpty = (changes: object): object | undefined =>
  Object.keys(changes).length > 0 ? changes : undefined;

export function headerChanges(fields: Fields, stored: string[] = []): object | undefined {
  const dropped = stored.filter((name) => fields[`drop ${name}`]).map((name) => [name, null]);
  return unlessEmpty({ ...(Object.fromEntries(dropped) as object), ...readPairs('Headers', fields.headers) });
}

/** Only the lines that the user has added, changed or removed. */
export function labelChanges(text = '', before: Record<string, string> = {}): object | undefined {
  const lines = text.split(/\r?\n/);
  const kept = Object.entries(before)
    .map((pair) => pair.join(':'))
    .filter((line) => lines.includes(line));
  const dropped = Object.entries(before).flatMap((pair) =>
    kept.includes(pair.join(':')) ? [] : [[pair[0], null]],
  );
  const typed = readPairs('Labels', lines.filter((line) => !kept.includes(line)).join('\n'));
  return unlessEmpty({ ...(Object.fromEntries(dropped) as object), ...typed });
}
