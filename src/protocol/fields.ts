import { z } from 'zod';
import { isObject } from '../support/objects.js';
import { idSchema, MAX_ID_LENGTH } from '../support/validate.js';
import { TASK_STATES, type Message, type Metadata, type TaskState } from './model.js';

/**
 * One level of an object with camelCase names and no nulls. It never descends, so the keys
 * inside `data` and `metadata` stay as they were sent.
 */
export function tidy(value: unknown): unknown {
  if (!isObject(value)) return value;
  const names = Object.keys(value);
  if (!names.some((name) => value[name] === null || name.includes('_'))) return value;
  const tidied: Record<string, unknown> = {};
  for (const name of names) {
    if (value[name] === null && name !== 'data') continue;
    const camel = name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
    if (camel === name || value[camel] === undefined || value[camel] === null) tidied[camel] = value[name];
  }
  return tidied;
}

export function wireObject<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z.preprocess(tidy, z.object(shape));
}

const numberAsText = (value: unknown): unknown => (Number.isSafeInteger(value) ? String(value) : value);

export const requiredId = z.preprocess(numberAsText, idSchema);

export const optionalId = z
  .preprocess(numberAsText, z.string().max(MAX_ID_LENGTH, `must be at most ${MAX_ID_LENGTH} characters`))
  .optional();

export const optionalText = z.string().optional();
export const optionalTexts = z.array(z.string()).optional();
export const optionalMetadata = z.custom<Metadata>(isObject, 'expected object').optional();

/** A2A 1.0 omits empty values where 0.3 sends them; both must read the same. */
export function unlessEmpty<T extends object>(value: T | undefined): T | undefined {
  return value && Object.keys(value).length > 0 ? value : undefined;
}

export const enumValue = z.union([z.string(), z.number()], 'expected a name or a number').optional();

/** In the order of their numbers in the protocol's protobuf enum. */
const NUMBERED_STATES: TaskState[] = [
  'unknown',
  'submitted',
  'working',
  'completed',
  'failed',
  'canceled',
  'input-required',
  'rejected',
  'auth-required',
];

export function readState(value: string | number = 0): TaskState {
  if (typeof value === 'number') return NUMBERED_STATES[value] ?? 'unknown';
  const usual = USUAL_STATES.get(value);
  if (usual) return usual;
  const name = value
    .toLowerCase()
    .replace(/[^a-z]/g, '')
    .replace(/^taskstate/, '')
    .replace('cancelled', 'canceled');
  return STATES_BY_LETTERS.get(name) ?? 'unknown';
}

const USUAL_STATES = new Map(
  TASK_STATES.flatMap((state) => [
    [state, state],
    [`TASK_STATE_${state.toUpperCase().replace('-', '_')}`, state],
  ]),
);
const STATES_BY_LETTERS = new Map(TASK_STATES.map((state) => [state.replace('-', ''), state]));

export function readRole(value: string | number | undefined): Message['role'] {
  return value === 1 || (typeof value === 'string' && /^(role_)?user$/i.test(value)) ? 'user' : 'agent';
}
