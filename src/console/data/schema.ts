// From the JSON Schema that a question brings to a form's fields, and from those to an answer. The schema is an agent's.
import { isObject } from '../../support/objects.js';
import { clip } from '../format.js';
import type { Fields } from '../ui/forms.js';

/** A larger schema is answered as JSON. */
const MAX_FIELDS = 50;
const MAX_CHOICES = 500;

export interface SchemaField {
  property: string;
  /** Of its control. An agent's own names could shadow the properties of the form element. */
  name: string;
  label: string;
  hint?: string;
  kind: 'text' | 'date' | 'number' | 'integer' | 'json';
  /** A control's value is the place of its choice. */
  choices?: [value: unknown, label: string][];
  isRequired: boolean;
  min?: number;
  max?: number;
  initial?: unknown;
}

type Schema = Record<string, unknown>;

const textIn = (value: unknown): string | undefined =>
  typeof value === 'string' && value !== '' ? value : undefined;
const numberIn = (value: unknown): number | undefined => (typeof value === 'number' ? value : undefined);
const labelOf = (value: unknown): string => clip(textIn(value) ?? JSON.stringify(value), 200);
const listIn = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Pydantic writes an optional field as "this, or null". */
function withoutNull(schema: Schema): Schema {
  const others = listIn(schema.anyOf).filter((each) => !isObject(each) || each.type !== 'null');
  const types = [schema.type].flat().filter((type) => type !== 'null');
  if (others.length === 1 && isObject(others[0])) return { ...schema, anyOf: undefined, ...others[0] };
  return { ...schema, type: types.length === 1 ? types[0] : undefined };
}

function choicesIn({ type, enum: values, oneOf }: Schema): SchemaField['choices'] {
  if (type === 'boolean')
    return [
      [true, 'Yes'],
      [false, 'No'],
    ];
  const titled = listIn(oneOf).filter(isObject);
  const choices: SchemaField['choices'] =
    titled.length > 0 && titled.every((each) => 'const' in each)
      ? titled.map((each) => [each.const, labelOf(each.title ?? each.const)])
      : listIn(values).map((value) => [value, labelOf(value)]);
  return choices.length > 0 && choices.length <= MAX_CHOICES ? choices : undefined;
}

function kindOf({ type, format }: Schema): SchemaField['kind'] {
  const name = textIn(type)?.toLowerCase();
  if (name === 'string') return format === 'date' ? 'date' : 'text';
  return name === 'number' || name === 'integer' ? name : 'json';
}

/** Undefined unless the value is the schema of an object, with some fields and not too many. */
export function fieldsOfSchema(schema: unknown, initial: unknown): SchemaField[] | undefined {
  if (!isObject(schema) || !isObject(schema.properties)) return undefined;
  const properties = Object.entries(schema.properties);
  if (properties.length === 0 || properties.length > MAX_FIELDS) return undefined;
  return properties.map(([property, given], index) => {
    const field = withoutNull(isObject(given) ? given : {});
    return {
      property,
      name: `field-${index}`,
      label: clip(textIn(field.title) ?? property, 500),
      hint: textIn(field.description) && clip(field.description as string, 1000),
      kind: kindOf(field),
      choices: choicesIn(field),
      isRequired: listIn(schema.required).includes(property),
      min: numberIn(field.minimum),
      max: numberIn(field.maximum),
      initial: valueIn(initial, property) ?? field.default,
    };
  });
}

export const valueIn = (holder: unknown, property: string): unknown =>
  isObject(holder) && Object.hasOwn(holder, property) ? holder[property] : undefined;

/** Undefined for text that is not JSON. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** What a field's control holds for a value. */
export function controlText({ choices, kind }: SchemaField, value: unknown): string {
  if (value === undefined || value === null) return '';
  if (choices) {
    const place = choices.findIndex(([choice]) => JSON.stringify(choice) === JSON.stringify(value));
    return place < 0 ? '' : String(place);
  }
  return typeof value === 'string' && kind !== 'json' ? value : JSON.stringify(value);
}

/** Blank fields are left out. `onBadJson` decides what stands for a field of JSON that does not parse. */
export function answerIn(
  schema: SchemaField[],
  fields: Fields,
  onBadJson: (field: SchemaField, text: string) => unknown,
): Schema {
  const read = (field: SchemaField, text: string): unknown => {
    if (field.choices) return field.choices[Number(text)]?.[0];
    if (field.kind === 'json') return tryJson(text) === undefined ? onBadJson(field, text) : tryJson(text);
    return field.kind === 'number' || field.kind === 'integer' ? Number(text) : text;
  };
  return Object.fromEntries(
    schema.flatMap((field) => {
      const text = fields[field.name] ?? '';
      return text === '' ? [] : [[field.property, read(field, text)]];
    }),
  );
}
