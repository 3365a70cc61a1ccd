import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { GENERATED_FILES } from '../config/data-folder.js';
import { uniqueId } from '../support/ids.js';
import type { Service } from './service.js';

const AGENT = 'example';

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** A webhook to try things with, unless its agent has been deleted. Its token stays in a file that curl reads, and so out of the log. */
async function exampleWebhook({ inbox, runtime }: Service, headerFile: string): Promise<string | undefined> {
  const idFile = join(runtime.settings.dataDir, 'example-webhook');
  const known = existsSync(idFile) && existsSync(headerFile) ? readFileSync(idFile, 'utf8') : undefined;
  if (known && (await runtime.store.webhooks.get(known))) return known;

  if (!(await inbox.agents.get(AGENT))) {
    if (existsSync(idFile)) return undefined;
    await inbox.agents.set(AGENT);
  }
  const { id, token } = await inbox.webhooks.create(AGENT, { scope: 'agent' });
  writeFileSync(headerFile, `X-A2A-Notification-Token: ${token}\n`, { mode: 0o600 });
  writeFileSync(idFile, id);
  return id;
}

export function consoleHint({ url, runtime: { settings } }: Service): string {
  const place = settings.apiToken
    ? 'INBOX_API_TOKEN'
    : relative('.', join(settings.dataDir, GENERATED_FILES.apiToken));
  return `${url}/console  (sign in with the token in ${place})`;
}

/** What a first local start prints. */
export async function welcome(service: Service): Promise<string> {
  const headerFile = join(service.runtime.settings.dataDir, 'example-header');
  const webhookId = await exampleWebhook(service, headerFile);
  if (webhookId === undefined) return `\na2a-inbox is running.\n\n  Console  ${consoleHint(service)}\n\n`;
  const webhookUrl = `${service.url}/webhooks/${webhookId}`;
  const push = {
    task: {
      id: `hello-${uniqueId().slice(0, 6)}`,
      contextId: 'first-steps',
      status: { state: 'TASK_STATE_COMPLETED' },
    },
  };
  return `
a2a-inbox is running.

  Webhook  ${webhookUrl}
  Console  ${consoleHint(service)}

Paste this into another terminal, and its event appears here. Paste it twice, and there is still one.

  curl ${webhookUrl} -H ${quoted(`@${headerFile}`)} -d ${quoted(JSON.stringify(push))}

`;
}
