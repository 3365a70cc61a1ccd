// What a task's question asks for, and so how it can be answered.
import { decisionText } from '../../protocol/decision.js';
import type { Part } from '../../protocol/model.js';
import { isInterrupt } from '../../protocol/vendors/langgraph.js';
import { isInternal } from '../../protocol/vendors/marks.js';
import { vendorQuestionsIn, type VendorQuestion } from '../../protocol/vendors/questions.js';
import { isObject } from '../../support/objects.js';
import type { TaskRecord } from '../../tasks/records.js';
import { questionOf } from '../../tasks/result.js';
import { fieldsOfSchema, tryJson, valueIn, type SchemaField } from './schema.js';

/** Where agents put the schema of the answer that they want. A2A has no place for it. */
const SCHEMA_NAMES = [
  'schema',
  'form',
  'requestedSchema',
  'responseSchema',
  'response_schema',
  'inputSchema',
  'resumeSchema',
];
const FORM_NAMES = [...SCHEMA_NAMES, 'form_data', 'type', 'properties', 'required'];
/** How deep in a question's data a schema or a sign-in link may be, and how much of that data is searched. */
const MAX_DEPTH = 6;
const MAX_VALUES = 2000;
const MAX_LINKS = 5;

export interface Question {
  /** Empty if it was asked only as data that has no wording. */
  wording: string;
  /** It takes only Approve or Reject. */
  isDecision: boolean;
  /** The tool calls that wait for a decision. */
  calls: NonNullable<VendorQuestion['call']>[];
  /** What was asked as data. */
  data: unknown[];
  /** What the wording, the calls and the form do not show of that data. */
  details: unknown[];
  files: Part[];
  /** For a sign-in: the links in its data. */
  links: string[];
  fields?: SchemaField[];
  /** The ways to answer it, the likeliest first. */
  modes: ('Form' | 'Text' | 'JSON')[];
  /** The parts that give the agent an answer from the form, or one in JSON. */
  partsFor: (value: unknown) => Part[];
}

/** The values within some, outermost first. */
function nested(values: unknown[]): unknown[] {
  const all = [];
  let level = values;
  for (let depth = 0; depth < MAX_DEPTH; depth += 1) {
    all.push(...level);
    level = level
      .flatMap((value) => (typeof value === 'object' && value ? (Object.values(value) as unknown[]) : []))
      .slice(0, MAX_VALUES);
  }
  return all;
}

function formIn(data: unknown[]): SchemaField[] | undefined {
  for (const holder of nested(data).filter(isObject)) {
    for (const schema of SCHEMA_NAMES.map((name) => holder[name])) {
      const fields = fieldsOfSchema(typeof schema === 'string' ? tryJson(schema) : schema, holder.form_data);
      if (fields) return fields;
    }
  }
  return (
    data
      .map((value) => valueIn(value, 'type') === 'object' && fieldsOfSchema(value, undefined))
      .find(Boolean) || undefined
  );
}

/** Several open questions at once become one form, with a field for each. */
function asOneForm(open: VendorQuestion[]): Pick<Question, 'fields' | 'modes' | 'partsFor'> {
  const properties = open.map(({ wording, isDecision }, index) => [
    index,
    { title: wording, type: isDecision ? 'boolean' : 'string' },
  ]);
  const schema = { properties: Object.fromEntries(properties) as object, required: Object.keys(open) };
  const partsFor = (value: unknown): Part[] => {
    const parts = open.map((question, index) => {
      const answer = valueIn(value, String(index)) as string | boolean;
      return question.answer(typeof answer === 'boolean' ? decisionText(answer) : answer);
    });
    // kagent takes all its answers in one part.
    const listed = parts.flatMap(({ data }) => valueIn(data, 'ask_user_answers') ?? []);
    return listed.length === parts.length
      ? [{ data: { ...(parts[0]?.data as object), ask_user_answers: listed } }]
      : parts;
  };
  const fields = fieldsOfSchema(schema, undefined);
  return { fields, modes: [fields ? 'Form' : 'Text'], partsFor };
}

function waysToAnswer(
  open: VendorQuestion[],
  data: unknown[],
  hasText: boolean,
): Pick<Question, 'fields' | 'modes' | 'partsFor'> {
  const [first] = open;
  if (open.length > 1) return asOneForm(open);
  const partsFor = (value: unknown): Part[] => [first?.answerWith?.(value) ?? { data: value }];
  if (data.length === 0 || (first && !first.answerWith)) return { modes: ['Text'], partsFor };
  const fields = formIn(data);
  if (fields) return { fields, modes: ['Form', 'JSON', 'Text'], partsFor };
  return { modes: first || hasText ? ['Text', 'JSON'] : ['JSON', 'Text'], partsFor };
}

/** A decision's call is shown apart, so a wording that only repeats it, or is meant for a program, is cut short. */
function shortened(wording: string, { wording: own, call }: VendorQuestion): string {
  const isStock =
    call &&
    (own.startsWith(`Approve ${call.tool} with `) || own.includes('by responding with a FunctionResponse'));
  return isStock ? wording.replace(own, () => `Approve ${call.tool}?`) : wording;
}

/** What a person needs to see of a question's data, beside its wording, its calls and its form. */
function detailsOf(
  value: unknown,
  { wording, isDecision, fields }: Pick<Question, 'wording' | 'isDecision' | 'fields'>,
  isVendors: boolean,
): unknown[] {
  const args = valueIn(value, 'args');
  const inner = isDecision
    ? [valueIn(valueIn(args, 'toolConfirmation'), 'payload') ?? []]
    : [
        valueIn(valueIn(args, 'originalFunctionCall'), 'args') ??
          args ??
          [valueIn(value, 'interrupts')].flat().map((each) => valueIn(each, 'reason')),
      ];
  const isShown = ([name, each]: [string, unknown]): boolean =>
    (typeof each === 'string' && wording.split('\n').includes(each)) ||
    each === wording ||
    (fields !== undefined && FORM_NAMES.includes(name));
  return (isVendors ? inner.flat().filter(isObject) : [value]).flatMap((each) => {
    if (!isObject(each)) return each === wording ? [] : [each];
    const rest = Object.entries(each).filter((entry) => !isShown(entry));
    return rest.length > 0 ? [Object.fromEntries(rest)] : [];
  });
}

export function readQuestion(task: Pick<TaskRecord, 'status' | 'artifacts'> & Partial<TaskRecord>): Question {
  const { message } = task.status;
  const open = vendorQuestionsIn(message);
  const isVendorQuestion = (part: Part): boolean =>
    vendorQuestionsIn(message && { ...message, parts: [part] }).length > 0;
  const parts = message?.parts.filter((part) => !isInternal(part) || isVendorQuestion(part)) ?? [];
  const hasText = parts.some(({ text }) => text);
  const inMessage = parts.flatMap(({ data }) => (data === undefined ? [] : [data]));
  const interrupts = (task.artifacts.findLast(isInterrupt)?.parts ?? []).map(({ data }) =>
    valueIn(data, 'value'),
  );
  const data = inMessage.length > 0 ? inMessage : interrupts.filter(isObject);

  const said = open.reduce(shortened, questionOf(task));
  const isBareData =
    !hasText && data.length > 0 && said.split('\n').every((line) => typeof tryJson(line) === 'object');
  const instructions = data
    .map((value) => valueIn(value, 'instructions'))
    .find((text) => typeof text === 'string');
  const isDecision = open.length > 0 && open.every((each) => each.isDecision);
  const calls = open.flatMap(({ call }) => call ?? []);
  const ways = waysToAnswer(isDecision ? [] : open, isDecision ? [] : data, hasText);
  const urls = nested(task.state === 'auth-required' ? data : []).filter(
    (value) => typeof value === 'string' && /^https?:\/\/\S+$/i.test(value),
  );
  const wording = isBareData ? (instructions ?? '') : said;
  const isVendors = (value: unknown): boolean =>
    parts.some((part) => part.data === value && isVendorQuestion(part));
  return {
    wording,
    isDecision,
    calls,
    data,
    details: data.flatMap((value) =>
      detailsOf(value, { wording, isDecision, fields: ways.fields }, isVendors(value)),
    ),
    files: parts.filter(({ text, data }) => text === undefined && data === undefined),
    links: [...new Set(urls as string[])].slice(0, MAX_LINKS),
    ...ways,
  };
}

/** One line for a list. It is empty if the task was read without content, and its question is in that. */
export function wordingOf(task: TaskRecord): string {
  const { wording, fields, data, details, files } = readQuestion(task);
  if (wording !== '') return wording;
  if (fields) return `Fill in: ${fields.map(({ label }) => label).join(', ')}`;
  const [first = data[0]] = details;
  if (first === undefined) return files.flatMap(({ filename, url }) => filename ?? url ?? []).join(', ');
  const short = (value: unknown): string =>
    [value]
      .flat()
      .slice(0, 20)
      .map((each) => (typeof each === 'string' ? each : JSON.stringify(each)))
      .join(', ');
  if (!isObject(first)) return short(first);
  return Object.entries(first)
    .slice(0, 20)
    .map(([name, value]) => `${name}: ${short(value)}`)
    .join(' · ');
}
