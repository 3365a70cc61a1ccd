// A quarantined push names one task, but often holds the content of another: that of its webhook. So its body is kept
// beside the task's log and never in a pack, and goes when either the task or the webhook does.
import { truncate } from '../../../support/text.js';
import type { NotificationRecord } from '../../../tasks/records.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import type { Command } from '../../connection/scripts.js';

const MAX_BODY_BYTES = 16_384;
/** For each task and webhook. */
const BODIES_KEPT = 20;

function shortened(update: unknown): unknown {
  const json = JSON.stringify(update);
  return json.length > MAX_BODY_BYTES ? truncate(json, MAX_BODY_BYTES) : update;
}

/** The writes that keep the bodies of the quarantined ones. Only a task's log can be read, so others keep none. */
export function quarantineCommands(
  keys: PartitionKeys,
  subject: string,
  notifications: NotificationRecord[],
): Command[] {
  const commands: Command[] = [];
  for (const { id, taskId, webhookId, update } of notifications) {
    if (update === undefined || taskId === undefined) continue;
    // An answer to a call has no webhook, and belongs to the task alone.
    const from = webhookId ?? 'none';
    commands.push(
      ['RPUSH', keys.quarantined(subject, from), JSON.stringify([id, shortened(update)])],
      ['LTRIM', keys.quarantined(subject, from), -BODIES_KEPT, -1],
      ['HSET', keys.quarantinedIn(subject), from, ''],
      ['HSET', keys.quarantinedFrom(from), subject, ''],
    );
  }
  return commands;
}

/** A subject's quarantined bodies, by receipt id. */
export async function readQuarantined(db: Database, subject: string): Promise<Map<string, unknown>> {
  const keys = db.partitionFor(subject);
  const lists = await db.use(async (redis) => {
    const webhookIds = await redis.hkeys(keys.quarantinedIn(subject));
    return Promise.all(webhookIds.map((id) => redis.lrange(keys.quarantined(subject, id), 0, -1)));
  });
  return new Map(lists.flat().map((json) => JSON.parse(json) as [string, unknown]));
}

/** Deletes the bodies that came through a webhook, whichever tasks they named. */
export async function forgetQuarantined(db: Database, webhookId: string): Promise<void> {
  const forgetIn = async (keys: PartitionKeys): Promise<void> => {
    const subjects = await db.use((redis) => redis.hkeys(keys.quarantinedFrom(webhookId)));
    if (subjects.length === 0) return;
    const commands = subjects.flatMap((subject) => [
      ['UNLINK', keys.quarantined(subject, webhookId)],
      ['HDEL', keys.quarantinedIn(subject), webhookId],
      ['HDEL', keys.quarantinedFrom(webhookId), subject],
    ]);
    await db.write(keys, commands);
  };
  await Promise.all(db.partitions.map(forgetIn));
}
