import { existsSync } from 'node:fs';
import { ROOT } from '../access/keys.js';
import { createLogger } from '../config/logger.js';
import { readSettings } from '../config/settings.js';
import { assembleInbox } from '../library/assemble.js';
import type { Inbox } from '../library/inbox.js';
import { findOrFetchRedis } from '../redis/connection/fetch-binary.js';
import { openRuntime, type Runtime } from '../runtime.js';
import { loadHooksFile } from '../service/handlers-file.js';
import { InboxError } from '../support/errors.js';

export const EXIT = { failed: 1, usage: 2, question: 3, timeout: 4 } as const;

/** Who the audit log names for a command. */
export const COMMAND_LINE = 'command line';

export interface Session {
  inbox: Inbox;
  runtime: Runtime;
}

/** Runs a command against the inbox that the settings, or this folder, lead to. */
export async function withInbox(
  work: (session: Session) => Promise<void>,
  logger = createLogger('silent'),
): Promise<void> {
  const settings = readSettings();
  if (settings.redis === undefined && !settings.production && !existsSync(settings.dataDir)) {
    throw new InboxError(
      'invalid_setting',
      'No inbox has run in this folder. Start one with "a2a-inbox serve", or set REDIS_URL.',
    );
  }
  // A command that calls an agent must sign its calls as the service does.
  const hooks = await loadHooksFile(settings);
  const runtime = await openRuntime(settings, { logger, authorize: hooks?.authorize }, findOrFetchRedis);
  try {
    await runtime.store.db.ping();
    await work({ inbox: assembleInbox(runtime, { ...ROOT, name: COMMAND_LINE }), runtime });
  } finally {
    await runtime.close();
  }
}

export async function requireWorker(runtime: Runtime): Promise<void> {
  if (await runtime.store.processes.isPlayed('worker')) return;
  throw new InboxError(
    'workers_unavailable',
    'No worker is running, so nothing would arrive. Start one with "a2a-inbox serve".',
  );
}

/** Aborts on SIGINT or SIGTERM. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => controller.abort());
  return controller.signal;
}
