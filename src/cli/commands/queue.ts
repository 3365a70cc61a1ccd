import type { CountFilter } from '../../queries/types.js';
import type { Command } from 'commander';
import { truncate } from '../../support/text.js';
import { note, print, printJson, printPage, printRows } from '../output.js';
import { withInbox, withJsonFlag, withListFlags, type ListFlags } from '../session.js';

export function addQueue(program: Command): void {
  const queue = program.command('queue').description('list, withdraw, hold and release queued requests');

  withListFlags(
    queue.command('list <agent>', { isDefault: true }).description("list an agent's requests, newest first"),
  )
    .option('--status <status>', 'queued, pending, answered, failed or unknown', 'queued')
    .action((agent: string, { json, ...filter }: ListFlags) =>
      withInbox(async (inbox) => {
        printPage(await inbox.requests.list(agent, filter), json, 'No such requests.', {
          MESSAGE: ({ messageId }) => messageId,
          STATUS: ({ status }) => status,
          CREATED: ({ createdAt }) => createdAt,
          'LAST ERROR': ({ error }) => error && truncate(error.message, 80),
        });
        const { since, message } = (await inbox.agents.get(agent))?.queue ?? {};
        if (message !== undefined && !json) note(`Waiting since ${since}: ${message}`);
      }),
    );

  queue
    .command('withdraw <agent> <messageId>')
    .description('withdraw a queued request, or erase one that has no task')
    .action((agent: string, id: string) =>
      withInbox(async (inbox) => {
        await inbox.requests.delete(agent, id);
        print('Withdrawn.');
      }),
    );

  const actions = {
    hold: ['stop all queued sends', 'Queued requests wait until "a2a-inbox queue release".'],
    release: ['let queued sends go on', 'Queued requests are being sent.'],
  } as const;
  for (const verb of ['hold', 'release'] as const) {
    const [description, done] = actions[verb];
    queue
      .command(verb)
      .description(description)
      .action(() =>
        withInbox(async (inbox) => {
          await inbox.queue[verb]();
          print(done);
        }),
      );
  }

  withJsonFlag(program.command('counts').description('count tasks and requests'))
    .option('--agent <name>', "only this agent's")
    .option('--label <key:value...>', 'only with these labels')
    .action(({ json, ...filter }: CountFilter & { json?: boolean }) =>
      withInbox(async (inbox) => {
        const counts = await inbox.counts(filter);
        if (json) return printJson(counts);
        printRows(
          Object.entries(counts).flatMap(([kind, byName]) =>
            Object.entries<number>(byName).map(([name, count]) => [kind, name, count]),
          ),
        );
      }),
    );
}
