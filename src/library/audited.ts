// Which of the library's calls go in the audit log, and what it says of each. It takes names and ids, never values.
import { hash } from 'node:crypto';
import { audit, type AuditTarget } from '../access/audit.js';
import type { Actor } from '../access/types.js';
import { CallError } from '../client/errors.js';
import { agentConfigSchema, type AgentConfig } from '../config/agent.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { AuditKind } from '../redis/stores/audit.js';
import { RequestError } from '../requests/errors.js';
import type { Runtime } from '../runtime.js';
import type { DeadLetterSelection } from '../subscribers/types.js';
import { InboxError } from '../support/errors.js';
import { canonicalJson } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { nameSchema, validate } from '../support/validate.js';
import type { TaskRef } from '../tasks/records.js';
import type { Inbox } from './inbox.js';

type Call<Args extends unknown[], Result> = (...args: Args) => Promise<Result>;
type Describe<Args extends unknown[], Result> = (args: Args, result?: Result) => AuditTarget | undefined;

/** A call to an agent that fails, or an erasure that is cut short, may still have had its effect. */
function mayHaveActed(action: string, error: unknown): error is InboxError {
  if (error instanceof RequestError || error instanceof CallError) return true;
  if (!(error instanceof InboxError)) return false;
  return (
    error.code === 'workers_unavailable' ||
    (action === 'tasks.deleteMany' && error.code === 'request_conflict')
  );
}

const fieldsOf = (given: object = {}): string[] => Object.keys(compact(given));
const ofTask = ([{ agent, taskId }]: [TaskRef, ...unknown[]]): AuditTarget => ({ agent, taskId });
const ofRequest = ([agent, target]: [string, string, ...unknown[]]): AuditTarget => ({ agent, target });
const ofName = ([target]: [string, ...unknown[]]): AuditTarget => ({ target });
const ofSelection = ([selection]: [DeadLetterSelection?]): AuditTarget => ({ target: selection?.subscriber });

/** A label's value may name a person, so the entry of an erasure has only its hash. That is enough to find it again. */
function withoutValue(label: string): string {
  const end = label.indexOf(':') + 1;
  return label.slice(0, end) + hash('sha256', label.slice(end));
}

/** The settings that differ. Secrets cannot be compared, so they count whenever they are given. */
function changedFields(before: AgentConfig | StoredAgent = {}, config: AgentConfig = {}): string[] {
  const names = Object.keys(agentConfigSchema.shape) as (keyof AgentConfig)[];
  return names.filter((name) => canonicalJson(before[name]) !== canonicalJson(config[name]));
}

/** The same inbox, whose changes, answers, erasures and readings of secrets are put down to `actor`. */
export function audited(runtime: Runtime, inbox: Inbox, actor: Actor): Inbox {
  const { agents, webhooks, tasks, requests, groups, queue, subscribers, deadLetters, keys } = inbox;
  const logged =
    (kind: AuditKind) =>
    <Args extends unknown[], Result>(
      action: string,
      call: Call<Args, Result>,
      describe: Describe<NoInfer<Args>, Result>,
    ): Call<Args, Result> =>
    async (...args) => {
      const record = async (result?: Result, error?: string): Promise<void> => {
        const target = describe(args, result);
        if (target) await audit(runtime, actor, [kind, action], { ...target, error });
      };
      const result = await call(...args).catch(async (error: unknown) => {
        if (mayHaveActed(action, error)) await record(undefined, error.code);
        throw error;
      });
      await record(result);
      return result;
    };
  const [setUp, onTask] = [logged('configuration'), logged('tasks')];

  return {
    ...inbox,
    reply: onTask('reply', inbox.reply, ofTask),
    watch: onTask('watch', inbox.watch, (args) => ({ ...ofTask(args), fields: fieldsOf(args[1]) })),
    cancel: onTask('cancel', inbox.cancel, (args) => ({
      ...ofTask(args),
      target: args[0].messageId,
    })) as Inbox['cancel'],
    agents: {
      ...agents,
      set: async (agent, config) => {
        const before = await runtime.store.agents.get(validate(nameSchema, agent, 'agent'));
        return setUp('agents.set', agents.set, () => ({ agent, fields: changedFields(before, config) }))(
          agent,
          config,
        );
      },
      update: setUp('agents.update', agents.update, ([agent, changes]) => ({
        agent,
        fields: fieldsOf(changes),
      })),
      delete: setUp('agents.delete', agents.delete, ([agent]) => ({ agent })),
    },
    webhooks: {
      ...webhooks,
      create: (agent, options) =>
        (options?.scope === 'agent' ? setUp : onTask)('webhooks.create', webhooks.create, (_args, made) => ({
          agent,
          target: made?.id,
        }))(agent, options),
      rotate: setUp('webhooks.rotate', webhooks.rotate, ofName),
      delete: setUp('webhooks.delete', webhooks.delete, ofName),
    },
    tasks: {
      ...tasks,
      update: onTask('tasks.update', tasks.update, (args) => ({
        ...ofTask(args),
        fields: fieldsOf(args[1]),
      })),
      delete: onTask('tasks.delete', tasks.delete, ofTask),
      deleteMany: setUp('tasks.deleteMany', tasks.deleteMany, ([{ label }]) => ({
        target: [label].flat().map(withoutValue).join(' '),
      })),
    },
    requests: {
      ...requests,
      resend: onTask('requests.resend', requests.resend, ofRequest),
      cancel: onTask('requests.cancel', requests.cancel, ofRequest),
      delete: onTask('requests.delete', requests.delete, ofRequest),
    },
    groups: {
      ...groups,
      cancel: onTask('groups.cancel', groups.cancel, ofName),
      delete: onTask('groups.delete', groups.delete, ofName),
    },
    queue: {
      hold: setUp('queue.hold', queue.hold, () => ({})),
      release: setUp('queue.release', queue.release, () => ({})),
    },
    subscribers: {
      ...subscribers,
      set: setUp('subscribers.set', subscribers.set, ([target, config]) => ({
        target,
        fields: fieldsOf(config),
      })),
      update: setUp('subscribers.update', subscribers.update, ([target, changes]) => ({
        target,
        fields: fieldsOf(changes),
      })),
      secret: setUp('subscribers.secret', subscribers.secret, ofName),
      rotate: setUp('subscribers.rotate', subscribers.rotate, ofName),
      retry: setUp('subscribers.retry', subscribers.retry, ofName),
      replay: setUp('subscribers.replay', subscribers.replay, (args) =>
        args[1].dryRun ? undefined : ofName(args),
      ),
      pause: setUp('subscribers.pause', subscribers.pause, ofName),
      resume: setUp('subscribers.resume', subscribers.resume, ofName),
      delete: setUp('subscribers.delete', subscribers.delete, ofName),
    },
    deadLetters: {
      ...deadLetters,
      replay: setUp('deadLetters.replay', deadLetters.replay, ofSelection),
      discard: setUp('deadLetters.discard', deadLetters.discard, ofSelection),
    },
    keys: {
      ...keys,
      create: (options) =>
        (options?.task ? onTask : setUp)('keys.create', keys.create, (_args, made) => ({
          ...made?.task,
          target: made?.id,
        }))(options),
      delete: setUp('keys.delete', keys.delete, ofName),
    },
  };
}
