import { z } from 'zod';
import type { RequestRef } from '../redis/stores/requests.js';
import { send } from '../requests/conversation.js';
import { requestOfError } from '../requests/errors.js';
import { requireRequest } from '../requests/find.js';
import type { Content, SendOptions } from '../requests/options.js';
import { readOutcome } from '../requests/outcome.js';
import type { Runtime } from '../runtime.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import type { Outcome } from '../tasks/outcomes.js';
import { waitOptionsSchema, waitUntil, type WaitOptions } from './wait-until.js';

const requestRefSchema = z.object({ agent: nameSchema, messageId: idSchema });

export const isPending = ({ state }: Outcome): boolean => state === 'open' || state === 'unknown';

/** Waits while the request is open or unknown. When time runs out, resolves to it as it stands. */
export async function awaitOutcome(
  runtime: Runtime,
  request: RequestRef,
  options: WaitOptions = {},
): Promise<Outcome> {
  const { agent, messageId } = validate(requestRefSchema, request);
  const read = async (onTask?: (subject: string) => void): Promise<Outcome> =>
    readOutcome(runtime, (await requireRequest(runtime, agent, messageId)).record, { onTask });
  let last: Outcome | undefined;
  await waitUntil(runtime, options, async (onTask) =>
    isPending((last = await read(onTask))) ? undefined : true,
  );
  // If Redis was away all the time, this throws that error.
  return last ?? read();
}

/** Sends a message, and waits for its outcome. */
export async function ask(
  runtime: Runtime,
  agent: string,
  content: Content,
  given: SendOptions & WaitOptions = {},
): Promise<Outcome> {
  const { timeoutMs = Infinity, signal, ...options } = given;
  validate(waitOptionsSchema, { timeoutMs: given.timeoutMs, signal });
  signal?.throwIfAborted();
  const startedAt = performance.now();
  const request = await send(runtime, agent, content, options).catch(requestOfError);
  const left = Math.max(0, timeoutMs - (performance.now() - startedAt));
  return awaitOutcome(runtime, request, { timeoutMs: left < Infinity ? left : undefined, signal });
}
