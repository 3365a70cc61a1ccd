import { existsSync } from 'node:fs';
import { InvalidArgumentError, type Command } from 'commander';
import { createLogger } from '../config/logger.js';
import { readSettings } from '../config/settings.js';
import { assembleInbox } from '../library/assemble.js';
import type { Inbox } from '../library/inbox.js';
import { openRuntime, type Runtime } from '../runtime.js';
import { loadHandlersFile, type HandlersFile } from '../service/handlers-file.js';
import { InboxError } from '../support/errors.js';

export const EXIT = { failed: 1, usage: 2, question: 3, timeout: 4 } as const;

export interface ListFlags {
  json?: boolean;
  limit?: number;
  cursor?: string;
}

/** Runs a command against the inbox that the settings, or this folder, lead to. */
export async function withInbox(
  work: (inbox: Inbox, runtime: Runtime) => Promise<void>,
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
  const { hooksFile } = settings;
  const { authorize } =
    hooksFile === undefined
      ? ({} as Partial<HandlersFile>)
      : await loadHandlersFile(hooksFile, 'INBOX_HOOKS_FILE');
  const runtime = await openRuntime(settings, { logger, authorize });
  try {
    await runtime.store.db.ping();
    await work(assembleInbox(runtime), runtime);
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

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

export function parseData(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError('It must be JSON.');
  }
}

/** The flags for what can be attached to a task. */
export function withTermsFlags(command: Command): Command {
  return command
    .option('--data <json>', 'your own value, which comes back on each event', parseData)
    .option('--label <key:value>', 'may be repeated', pair)
    .option('--deadline-ms <ms>', 'how long the agent may work in one turn', wholeNumber)
    .option('--input-deadline-ms <ms>', 'how long a question may wait', wholeNumber);
}

/** What `--clear` names, as a merge patch: `labels.tier` clears one label. */
export function withCleared<Changes extends object>(changes: Changes, fields: string[] = []): Changes {
  const all = { ...changes } as Record<string, unknown>;
  for (const field of fields) {
    const [, name = field, inner] = /^([^.]+)\.(.+)$/.exec(field) ?? [];
    all[name] = inner === undefined ? null : { ...(all[name] as object), [inner]: null };
  }
  return all as Changes;
}

/** Collects a repeated `name:value` flag. */
export function pair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([^:]+):(.*)$/s.exec(text) ?? [];
  // Commander's own error would repeat the value, which may be a secret.
  if (name === undefined || value === undefined)
    throw new InboxError('invalid_input', 'A header or a label must be given as name:value');
  return { ...earlier, [name.trim()]: value.trim() };
}

export function withJsonFlag(command: Command): Command {
  return command.option('--json', 'print JSON, for scripts');
}

export function withListFlags(command: Command): Command {
  return withJsonFlag(command)
    .option('--limit <count>', 'at most this many', wholeNumber)
    .option('--cursor <cursor>', 'the next page');
}
