import { z } from 'zod';
import { describeGroup, findGroup } from '../groups/read.js';
import type { Runtime } from '../runtime.js';
import { validate } from '../support/validate.js';
import type { GroupRecord } from '../tasks/outcomes.js';
import { contentSchema } from './schemas.js';
import type { ContentOption } from './types.js';
import { waitOptionsSchema, waitUntil } from './wait-until.js';

export interface GroupReadOptions extends ContentOption {
  /** Waits up to this long for the group to end. */
  waitMs?: number;
  signal?: AbortSignal;
}

const optionsSchema = contentSchema.extend({
  waitMs: z.number().min(0).optional(),
  signal: waitOptionsSchema.shape.signal,
});

export async function getGroup(
  runtime: Runtime,
  id: string,
  options: GroupReadOptions = {},
): Promise<GroupRecord | undefined> {
  const { content, waitMs, signal } = validate(optionsSchema, options);
  const hasEnded = async (): Promise<true | undefined> =>
    (await findGroup(runtime, id))?.state !== 'open' || undefined;
  if (waitMs) await waitUntil(runtime, { timeoutMs: waitMs, signal }, hasEnded);
  const group = await findGroup(runtime, id);
  return group && describeGroup(runtime, group, content);
}
