// How a message goes to its agent. Most agents answer at once and work afterwards; some answer only when they are done.
import type { SendMode } from '../client/client.js';
import type { Card } from '../client/card.js';
import {
  CallError,
  INVALID_PARAMS,
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  UNSUPPORTED_OPERATION,
} from '../client/errors.js';
import { isStop, stateOf, type Update } from '../protocol/model.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';

/**
 * The modes to try, in order. A stream gives the task's id at once, but some servers stop the work when that
 * connection ends. So it is only for agents that block, whose work hangs on an open connection anyway.
 */
export async function sendModesFor(
  { store }: Runtime,
  agent: string,
  card: Card | undefined,
): Promise<SendMode[]> {
  const { blocking } = (await store.habits.get(agent)) ?? {};
  const isRefused = blocking?.refusesReturnImmediately && store.db.now() < blocking.until;
  const plain: SendMode[] = isRefused ? ['blocking'] : ['immediate', 'blocking'];
  // This is never tested again, since a process that stopped during that test would lose the task.
  const blocks = blocking !== undefined || card?.framework === 'langgraph';
  return blocks && card?.streaming ? ['stream', ...plain] : plain;
}

/** Whether the agent may have refused a message for the way in which it was sent. */
export function refusesMode(error: unknown, mode: SendMode): boolean {
  if (!(error instanceof CallError) || error.outcome !== 'failed' || error.mayPass) return false;
  const { rpcCode, status, said } = error;
  if (rpcCode === UNSUPPORTED_OPERATION) return true;
  if (mode === 'stream')
    return rpcCode === undefined ? [404, 405, 501].includes(status ?? 0) : rpcCode === METHOD_NOT_FOUND;
  const isAboutRequest = rpcCode === undefined || rpcCode === INVALID_PARAMS || rpcCode === INVALID_REQUEST;
  return isAboutRequest && /return.?immediately|blocking/i.test(said ?? '');
}

/** Remembers that the agent has refused `returnImmediately`, or ignored it. */
export async function noteBlocking(
  { store }: Runtime,
  agent: string,
  refusesReturnImmediately: boolean,
): Promise<void> {
  await store.habits.change(agent, 'blocking', () => ({
    refusesReturnImmediately,
    until: store.db.now() + TIMINGS.agents.rememberRefusalMs,
  }));
}

/** Whether this answer to a message with `returnImmediately` shows that the agent has ignored it. */
export function showsBlocking(answer: Update, tookMs: number): boolean {
  return tookMs >= TIMINGS.agents.blockingMs && isStop(stateOf(answer));
}
