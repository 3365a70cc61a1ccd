import { z } from 'zod';
import { isPrivate } from '../client/routes.js';
import { isTerminal } from '../protocol/model.js';
import type { Shape } from '../protocol/shape.js';
import { isLoopback } from '../support/validate.js';
import type { NotificationRecord, TaskRecord } from '../tasks/records.js';

const findingFields = {
  ok: z.boolean(),
  /** It did not work, but the inbox makes up for it, so `ok` is true. */
  warning: z.boolean().optional(),
  text: z.string(),
  /** What to change. */
  advice: z.string().optional(),
};

export type Finding = Shape<typeof findingFields>;
export const findingSchema: z.ZodType<Finding> = z.object(findingFields);

export interface CheckOptions {
  /** What to send. Default: a greeting. */
  message?: string;
  /** The answer to any question. Default `Yes`. */
  reply?: string;
  /** How long the task may take. Default 60 s. */
  timeoutMs?: number;
}

export interface CheckResult {
  ok: boolean;
  findings: Finding[];
}

export interface Evidence {
  task: TaskRecord;
  /** The pushes that reached the task. */
  pushes: NotificationRecord[];
  /** The agent's pushes that were refused meanwhile. */
  rejections: NotificationRecord[];
  publicUrl: string;
  agentUrl: string;
  wasOfferedWebhook: boolean;
  /** The agent took the webhook, and none of its pushes had ever arrived. */
  isWebhookUnproven: boolean;
  /** The agent is set to `updates: push`, so nothing else is meant to find its tasks' ends. */
  needsPushes: boolean;
}

const POLLING_COVERS = 'Tasks still reach their end, by a stream or by polls.';

export const ADVICE_BY_CODE: Record<string, string | undefined> = {
  agent_unreachable: "Check the agent's URL, and that this machine can reach it.",
  agent_unauthorized:
    'The agent wants credentials. Give them with --header "Authorization: Bearer …", here or in "agents set".',
  agent_timeout:
    'The agent blocks until it is done. Send with queue: true, or use waitFor on the request: its late answer counts.',
  token_refused: 'Check the client\'s id, secret, scopes and audience; "agents update" changes them.',
  token_unavailable: "Check the agent's tokenUrl, and that this machine can reach it.",
};

export const worked = (text: string): Finding => ({ ok: true, text });
export const failed = (text: string, advice?: string): Finding => ({ ok: false, text, advice });

export const endWasPushed = (pushes: NotificationRecord[]): boolean =>
  pushes.some(({ state, verdict }) => isTerminal(state ?? 'unknown') && verdict !== 'quarantined');

function whyNoPush(evidence: Evidence): Finding {
  const { task, rejections, publicUrl, agentUrl, wasOfferedWebhook, isWebhookUnproven } = evidence;
  const { mode, reason = '' } = task.push ?? {};
  if (!wasOfferedWebhook) {
    const how = mode === 'streaming' ? 'a stream' : 'polls';
    return worked(`Its tasks are followed by ${how}. ${reason}.`);
  }
  // A stream has a reason only if it stands in for a webhook that is unproven or was refused.
  if (mode === 'polling' || (mode === 'streaming' && reason && !isWebhookUnproven)) {
    const advice = `Many agents take only public https URLs. Set PUBLIC_URL to one, through a tunnel if need be. ${POLLING_COVERS}`;
    return failed(`The agent refused the webhook URL under ${publicUrl} (${reason})`, advice);
  }
  const [rejection] = rejections;
  if (rejection) {
    const advice =
      rejection.code === 'unauthorized' || rejection.code === 'keys_unavailable'
        ? 'Its credentials are missing or wrong. The agent must send the token of its push config, and no proxy may strip it. For a JWT, set --jwks-url.'
        : 'The reason names what to change.';
    return failed(`Pushes arrived, but were rejected: ${rejection.reason}`, advice);
  }
  const fix = `Set PUBLIC_URL to a public address, such as a tunnel's. ${POLLING_COVERS}`;
  let advice = `Check that PUBLIC_URL is right, and that no firewall or proxy is in the way. ${POLLING_COVERS}`;
  if (isLoopback(publicUrl) && !isLoopback(agentUrl))
    advice = `That address exists only on this machine. ${fix}`;
  else if (isPrivate(publicUrl))
    advice = `The likely cause is that PUBLIC_URL is private: many agents push to no such address. ${fix}`;
  return failed(`No push arrived: ${publicUrl} seems unreachable from the agent.`, advice);
}

function confirmationOf({ confirmed, missing, fetchError }: TaskRecord): Finding {
  if (confirmed) return worked("The agent's own GetTask confirmed the result.");
  if (missing) return failed(`The result lacks content. ${missing.message}.`, 'Raise that limit.');
  if (fetchError?.code === 'incomplete_answer') {
    const advice =
      'The result is the one that the agent sent while it worked. A part that was lost on the way goes unnoticed.';
    return { ok: true, warning: true, text: `The result is not confirmed. ${fetchError.message}.`, advice };
  }
  const advice = 'Without it, a lost push goes unnoticed. The agent must keep ended tasks.';
  return failed('GetTask did not confirm the result.', advice);
}

/** Says in plain words how a conversation's pushes went. */
export function diagnose(evidence: Evidence): Finding[] {
  const { task, pushes } = evidence;
  const findings: Finding[] = [];
  const quarantined = pushes.find(({ verdict }) => verdict === 'quarantined');
  // Pushes that fail are only a warning where the task has ended right without them.
  const isCovered = task.state === 'completed' && !evidence.needsPushes;
  const aboutPushes = (finding: Finding): Finding =>
    finding.ok || !isCovered ? finding : { ...finding, ok: true, warning: true };
  const arrived = `${pushes.length} ${pushes.length === 1 ? 'push' : 'pushes'} arrived with the right credentials.`;
  findings.push(pushes.length === 0 ? aboutPushes(whyNoPush(evidence)) : worked(arrived));
  if (quarantined)
    findings.push(
      failed(`A push was quarantined: ${quarantined.reason}.`, 'The agent mixes up its ids; tell its owner.'),
    );

  if (!isTerminal(task.state)) {
    const advice = 'Give it longer with --timeout-ms, a simpler message, or a better --reply.';
    return [...findings, failed(`The task did not end; it is still ${task.state}.`, advice)];
  }
  if (endWasPushed(pushes)) {
    findings.push(worked(`The end was pushed: ${task.state}.`));
  } else if (pushes.length > 0) {
    const advice = `${POLLING_COVERS} Lower the agent's pollAfterMs to learn of them sooner.`;
    const text = `The end (${task.state}) was never pushed; only asking the agent found it.`;
    findings.push(aboutPushes(failed(text, advice)));
  }
  findings.push(confirmationOf(task));
  if (task.state !== 'completed')
    findings.push(failed(`The task ended as ${task.state}.`, 'Try a message that this agent understands.'));
  return findings;
}
