import { z } from 'zod';
import { labelFilterSchema, termsFields } from '../config/terms.js';
import {
  partsSchema,
  sendOptionsSchema,
  textSchema,
  type Content,
  type SendOptions,
} from '../requests/options.js';
import { isObject } from '../support/objects.js';
import { pageFields, type PageOptions } from '../support/paging.js';
import { idSchema, nameSchema, periodSchema } from '../support/validate.js';
import { GROUP_STATES, type GroupState } from '../tasks/outcomes.js';
import type { Labels } from '../tasks/records.js';

export const MAX_MEMBERS = 1000;

/** One send of a group. It gets the group's labels, under its own. */
export type GroupMember<Data = unknown> = Omit<SendOptions<Data>, 'queue' | 'force'> & { agent: string } & (
    { text: string; parts?: undefined } | { parts: Exclude<Content, string>; text?: undefined }
  );

export interface GroupOptions<Data = unknown> {
  /** By a name of your choice. Up to 1,000. */
  members: Record<string, GroupMember<Data>>;
  /** Whether it is completed once `all` its members are, or `any` one is. Default `all`. */
  until?: 'all' | 'any';
  /** Cancels the members that are left when the group ends. With `all`, it then ends at its first failure. */
  cancelRest?: boolean;
  /** It ends as `overdue` this long after its creation. */
  deadlineMs?: number;
  /** Your own JSON, which comes back on the group and its event. */
  data?: Data;
  labels?: Labels;
  traceparent?: string;
}

export interface GroupFilter extends PageOptions {
  state?: GroupState;
  /** `key:value`. With several, a group must have them all. */
  label?: string | string[];
  /** False leaves out the members' results. Default true. */
  content?: boolean;
}

const memberSchema = sendOptionsSchema
  .omit({ queue: true, force: true })
  .extend({ agent: nameSchema, text: textSchema.optional(), parts: partsSchema.optional() })
  .refine(
    ({ text, parts }) => (text === undefined) !== (parts === undefined),
    'must have exactly one of text and parts',
  );

/** Runs before the members are read, so that too many are refused at once. */
function checkNames(members: unknown, context: z.RefinementCtx): unknown {
  if (!isObject(members)) return members;
  const { length } = Object.keys(members);
  if (length === 0) context.addIssue('must have at least one member');
  if (length > MAX_MEMBERS) context.addIssue(`must be at most ${MAX_MEMBERS} members, not ${length}`);
  // An object cannot hold this name, so the member would be dropped.
  if (Object.hasOwn(members, '__proto__')) context.addIssue('must have no member named "__proto__"');
  return members;
}

export const groupOptionsSchema = z.strictObject({
  members: z.preprocess(checkNames, z.record(idSchema, memberSchema)),
  until: z.enum(['all', 'any']).optional(),
  cancelRest: z.boolean().optional(),
  deadlineMs: periodSchema.optional(),
  data: termsFields.data,
  labels: termsFields.labels,
  traceparent: z.string().optional(),
}) as z.ZodType<GroupOptions>;

export const groupFilterSchema = z.strictObject({
  state: z.enum(GROUP_STATES).optional(),
  label: labelFilterSchema.optional(),
  content: z.boolean().optional(),
  ...pageFields,
});
