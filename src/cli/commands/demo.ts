import { once } from 'node:events';
import type { Command } from 'commander';
import { ensureDataFolder } from '../../config/data-folder.js';
import { createLogger } from '../../config/logger.js';
import { readSettings, type Settings } from '../../config/settings.js';
import { PortUnavailableError } from '../../service/http-server.js';
import { startService, type Service } from '../../service/service.js';
import { consoleHint } from '../../service/welcome.js';
import { print } from '../output.js';
import { stopSignal, withInbox } from '../session.js';

/** On the usual port, or on any if that is taken. */
async function startOwnService(settings: Settings): Promise<Service> {
  // The sample agent is on this machine, whatever address real agents are given.
  const local = { ...settings, publicUrl: settings.production ? settings.publicUrl : undefined };
  const options = { logger: createLogger('error', process.stderr) };
  const service = await startService(local, options).catch((error: unknown) =>
    error instanceof PortUnavailableError
      ? startService({ ...local, port: 0 }, options)
      : Promise.reject(error),
  );
  await service.started;
  return service;
}

async function demo({ keep }: { keep?: boolean }): Promise<void> {
  // Loaded here, so that no other command pays for the SDK's server.
  const { startFlightAgent } = await import('../flight-agent.js');
  const { DEMO_AGENT, playStory } = await import('../demo-story.js');

  const settings = readSettings();
  if (settings.redis === undefined && !settings.production) ensureDataFolder(settings.dataDir);
  await withInbox(
    async ({ inbox: shared, runtime }) => {
      const isRunning =
        (await runtime.store.processes.isPlayed('ingest')) &&
        (await runtime.store.processes.isPlayed('worker'));
      const service = isRunning ? undefined : await startOwnService(settings);
      const inbox = service?.inbox ?? shared;
      const agent = await startFlightAgent();
      try {
        print(
          `${service ? 'Started an inbox' : 'Using the inbox that is running'}, and a sample agent at ${agent.url}`,
        );
        await inbox.agents.set(DEMO_AGENT, { url: agent.url });
        await playStory(inbox);
        if (!keep) return print('\nTo keep the sample agent running and look around, add --keep.');
        print(`\nTry: a2a-inbox send ${DEMO_AGENT} "Another flight" --wait`);
        if (service) print(`Console: ${consoleHint(service)}`);
        print('Ctrl-C stops.');
        await once(stopSignal(), 'abort');
      } finally {
        await agent.close();
        await service?.stop();
      }
    },
    createLogger('warn', process.stderr),
  );
}

export function addDemo(program: Command): void {
  program
    .command('demo')
    .description('play a conversation with a sample agent; needs no account, key or network')
    .option('--keep', 'keep running afterwards')
    .action(demo);
}
