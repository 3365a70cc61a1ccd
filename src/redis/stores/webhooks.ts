import type { Page, PageOptions } from '../../support/paging.js';
import { taskSubject, type Gap, type Terms } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';
import type { RegistryKeys } from '../connection/keys.js';
import type { Command } from '../connection/scripts.js';
import { Documents } from './documents.js';
import { indexEntry } from './indexes.js';
import { dueCommands } from './schedule/due-sets.js';
import { forgetQuarantined } from './subjects/quarantine.js';

export interface StoredWebhook {
  id: string;
  agent: string;
  scope: 'task' | 'agent';
  name?: string;
  /** The inbox made it for a task that it had not sent. */
  isAutomatic?: boolean;
  /** What its tasks get. */
  terms?: Terms;
  /** The span of the send that it was made for. */
  traceparent?: string;
  /** SHA-256 hashes, the current one first. */
  tokens: { hash: string; expiresAt?: number }[];
  /** Set if it has no token: the check that its pushes must pass. */
  verifyBy?: 'jwt' | 'hook';
  /** The task that a task-scoped webhook is bound to. */
  taskId?: string;
  contextId?: string;
  /** The request that it was made for. */
  messageId?: string;
  /** The address that it was last given out under. Without it, a push proves no address. */
  publicUrl?: string;
  /** A push that was refused for its size before the webhook had a task. */
  gap?: Gap;
  /** When it is overdue. Absent once it has heard something, or its event is in the queue. */
  overdueAt?: number;
  createdAt: number;
}

export const WEBHOOK_KINDS = ['named', 'unnamed', 'automatic'] as const;
export type WebhookKind = (typeof WEBHOOK_KINDS)[number];

/** The field of a task's links that names its webhook. */
export const HOLDER = 'webhook';

function kindOf({ name, messageId, isAutomatic }: StoredWebhook): WebhookKind {
  if (messageId !== undefined || isAutomatic) return 'automatic';
  return name === undefined ? 'unnamed' : 'named';
}

export function bookkeeping(keys: RegistryKeys, before?: StoredWebhook, after?: StoredWebhook): Command[] {
  const webhook = after ?? before;
  if (!webhook) return [];
  const { id, agent, createdAt, taskId } = webhook;
  const commands: Command[] = [keys.webhookIndex(agent), keys.webhookIndex(agent, kindOf(webhook))].flatMap(
    (index) => [
      // A request that is sent again renews its webhook, time included.
      ...(before ? [['ZREM', index, indexEntry(before.createdAt, id)]] : []),
      ...(after ? [['ZADD', index, 0, indexEntry(createdAt, id)]] : []),
    ],
  );
  for (const [name, value] of Object.entries(webhook.terms?.labels ?? {}))
    commands.push(
      after ? ['ZADD', keys.webhookLabel(name, value), 0, id] : ['ZREM', keys.webhookLabel(name, value), id],
    );
  if (taskId !== undefined) {
    const links = keys.links(taskSubject(agent, taskId));
    commands.push(after ? ['HSET', links, HOLDER, id] : ['HDEL', links, HOLDER]);
  }
  return commands;
}

function deadlineCommands(db: Database, id: string, before?: number, after?: number): Command[] {
  if (before === after) return [];
  const set = db.registry.silentWebhooks();
  return after === undefined ? [['ZREM', set, id]] : dueCommands(db, set, id, after);
}

export class WebhookStore extends Documents<StoredWebhook> {
  constructor(db: Database) {
    super(db, db.registry.webhooks(), (id, before, after) => [
      ...bookkeeping(db.registry, before, after),
      ...deadlineCommands(db, id, before?.overdueAt, after?.overdueAt),
    ]);
  }

  /** The id of the task-scoped webhook that holds a task. */
  async holderOf(subject: string): Promise<string | undefined> {
    return (await this.db.hget(this.db.registry.links(subject), HOLDER)) ?? undefined;
  }

  /** Binds a task-scoped webhook to a task, unless either is taken. Resolves to the webhook as it then is. */
  bind(id: string, taskId: string, contextId: string | undefined): Promise<StoredWebhook | undefined> {
    return this.update(id, async (webhook) => {
      if (webhook?.scope !== 'task' || webhook.taskId !== undefined) return undefined;
      const subject = taskSubject(webhook.agent, taskId);
      // If this very webhook has been bound since it was read, the write below fails and it is read again.
      if (((await this.holderOf(subject)) ?? id) !== id) return undefined;
      return {
        next: { ...webhook, taskId, contextId, overdueAt: undefined },
        guards: [[this.db.registry.links(subject), HOLDER, null]],
      };
    });
  }

  async clearDeadline(id: string): Promise<void> {
    await this.update(id, (webhook) =>
      webhook?.overdueAt === undefined ? undefined : { next: { ...webhook, overdueAt: undefined } },
    );
  }

  /** The ids of those that give their tasks all of these labels. */
  withLabels(labels: (readonly [string, string])[]): Promise<string[]> {
    const sets = labels.map(([name, value]) => this.db.registry.webhookLabel(name, value));
    return this.db.use((redis) => redis.zinter(sets.length, sets));
  }

  newest(agent: string, options: PageOptions, kind?: WebhookKind): Promise<Page<StoredWebhook>> {
    return this.page(this.db.registry.webhookIndex(agent, kind), options);
  }

  override async delete(id: string): Promise<StoredWebhook | undefined> {
    await forgetQuarantined(this.db, id);
    return super.delete(id);
  }

  /** Deletes a webhook, and remembers for a time whose it was. False if there is none. */
  async revoke(id: string, rememberMs: number): Promise<boolean> {
    await forgetQuarantined(this.db, id);
    let isFound = false;
    await this.update(id, (webhook) => {
      isFound = webhook !== undefined;
      if (!webhook) return undefined;
      const remember = ['SET', this.db.registry.revoked(id), webhook.agent, 'PX', rememberMs];
      return { next: undefined, commands: [remember] };
    });
    return isFound;
  }

  async agentOfRevoked(id: string): Promise<string | undefined> {
    return (await this.db.use((redis) => redis.get(this.db.registry.revoked(id)))) ?? undefined;
  }
}
