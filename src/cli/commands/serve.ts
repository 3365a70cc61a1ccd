import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { InvalidArgumentError, type Command } from 'commander';
import { ambiguous, readEnvFile, undecodable } from '../../config/env-file.js';
import { readSettings } from '../../config/settings.js';
import { ROLES, type Role } from '../../service/app.js';
import { loadHandlersFile, loadHooksFile } from '../../service/handlers-file.js';
import { startService } from '../../service/service.js';
import { welcome } from '../../service/welcome.js';
import { limitHeapGrowth } from '../heap.js';
import { stopSignal } from '../session.js';

function readRoles(text: string, earlier: Role[] = []): Role[] {
  const roles = text.split(',').map((role) => role.trim()) as Role[];
  if (roles.every((role) => ROLES.includes(role))) return [...earlier, ...roles];
  throw new InvalidArgumentError(`It must be one or more of ${ROLES.join(', ')}.`);
}

async function serve(flags: { role?: Role[]; handlers?: string }): Promise<void> {
  const { role: roles = [...ROLES], handlers } = flags;
  // After a burst of pushes, V8 would allocate every request as long-lived, which costs CPU and memory.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Collecting sooner means more pauses, so ingest is spared.
  if (roles.includes('worker')) limitHeapGrowth();
  // Handlers may have settings of their own in the file.
  for (const [name, value] of Object.entries(readEnvFile())) process.env[name] ??= value;
  const settings = readSettings();
  const file = handlers === undefined ? undefined : await loadHandlersFile(handlers);
  const { verify, authorize } = (await loadHooksFile(settings)) ?? file ?? {};
  const subscribers = file?.subscribers ?? [];
  const stopped = once(stopSignal(), 'abort');
  const service = await startService(settings, { roles, subscribers, verify, authorize });
  const { log } = service.runtime;
  log.info({ url: service.url, roles }, 'Listening');
  for (const problem of [...undecodable(readEnvFile()), ...ambiguous()]) log.warn({}, problem);

  const greet = async (): Promise<void> => {
    await service.started;
    log.info({ subscribers: subscribers.map(({ name }) => name) }, 'Ready');
    if (settings.redis === undefined && ROLES.every((role) => roles.includes(role)))
      process.stdout.write(await welcome(service));
  };
  try {
    await Promise.race([stopped, greet().then(() => stopped)]);
    log.info({}, 'Stopping');
  } finally {
    await service.stop();
  }
}

export function addServe(program: Command): void {
  program
    .command('serve')
    .description('run the inbox')
    .option('--role <roles>', `some of ${ROLES.join(',')} (default: all)`, readRoles)
    .option(
      '--handlers <file>',
      'a JavaScript or TypeScript file, or a folder with one, that default-exports { [subscriber]: handlers }',
    )
    .action(serve);
}
