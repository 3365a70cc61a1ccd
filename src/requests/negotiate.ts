import type { AgentClient, Outgoing, PushConfig, SendMode } from '../client/client.js';
import type { CallOptions } from '../client/caller.js';
import { CallError } from '../client/errors.js';
import { isStillExecuting } from '../client/quirks.js';
import type { SendAnswer } from '../client/stream.js';
import { backoff } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';
import { sleep } from '../support/async.js';
import { mentionsPush, refusesPushConfig } from './following.js';
import { refusesMode, showsBlocking } from './send-modes.js';

/** How often a reply that came too early is sent again. The pauses add up to under two seconds. */
const MAX_EARLY_REPLIES = 6;

export interface Negotiated extends SendAnswer {
  /** Why the agent did not take the push config with the message. */
  refusal?: CallError;
  /** What the agent did with `returnImmediately`, if it did not honour it. */
  blocking?: 'refused' | 'ignored';
}

interface Offer extends CallOptions {
  modes: SendMode[];
  pushConfig: PushConfig | undefined;
  rpcId: string;
  tryAgain: NonNullable<CallOptions['tryAgain']>;
}

/**
 * Sends a message, and again without whatever the agent refuses: the push config, or the first of `modes`.
 * A reply that comes before the agent has finished asking is sent again after a pause.
 * Each further try needs `tryAgain` to confirm that the last one began nothing.
 */
export async function negotiate(
  client: AgentClient,
  message: Outgoing,
  { modes, pushConfig, rpcId, ...options }: Offer,
): Promise<Negotiated> {
  let refusal: CallError | undefined;
  let blocking: Negotiated['blocking'];
  for (let earlyReplies = 0; ;) {
    const [mode, ...others] = modes as [SendMode, ...SendMode[]];
    const startedAt = performance.now();
    try {
      const answer = await client.send(message, { mode, pushConfig }, { ...options, rpcId });
      if (mode === 'immediate' && showsBlocking(answer.update, performance.now() - startedAt))
        blocking = 'ignored';
      return { ...answer, refusal, blocking };
    } catch (thrown) {
      const error = thrown as CallError;
      const isForPush = pushConfig !== undefined && refusesPushConfig(error);
      const isForMode = others.length > 0 && refusesMode(error, mode);
      const isEarly =
        message.taskId !== undefined && isStillExecuting(error.message) && earlyReplies < MAX_EARLY_REPLIES;
      if (isEarly) await sleep(backoff(earlyReplies++, TIMINGS.sends.earlyReply));
      const nextRpcId = (isEarly || isForPush || isForMode) && (await options.tryAgain());
      if (!nextRpcId) {
        const saysAll = !refusal || refusal.message === error.message || !(thrown instanceof CallError);
        throw saysAll ? error : error.saying(`${error.message} With a push config: ${refusal?.message}`);
      }
      rpcId = nextRpcId;
      if (isEarly) continue;
      // A bare 400 or a -32004 may be for either. Its words decide, and the other cause gets the next try.
      if (isForPush && (!isForMode || mentionsPush(error))) {
        [pushConfig, refusal] = [undefined, error];
      } else {
        modes = others;
        if (mode === 'immediate') blocking = 'refused';
      }
    }
  }
}
