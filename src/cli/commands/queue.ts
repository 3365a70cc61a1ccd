import type { CountFilter } from '../../queries/types.js';
import type { PageOptions } from '../../support/paging.js';
import { truncate } from '../../support/text.js';
import type { Command } from '../command.js';
import { note, print, printJson, printPage, printRows } from '../output.js';
import { printRequest } from './send.js';

export function addQueue(program: Command): void {
  const queue = program
    .command('queue')
    .description('list, cancel, resend and withdraw requests; hold and release the queues');

  queue
    .command('list <agent>', { isDefault: true })
    .description("list an agent's requests, newest first")
    .listFlags()
    .option('--status <status>', 'queued, pending, answered, failed or unknown', 'queued')
    .run(async ({ inbox, json }, agent: string, filter: PageOptions) => {
      const page = await inbox.requests.list(agent, filter);
      if (json) return printJson(page);
      printPage(page, 'No such requests.', {
        MESSAGE: ({ messageId }) => messageId,
        STATUS: ({ status }) => status,
        CREATED: ({ createdAt }) => createdAt,
        'LAST ERROR': ({ error }) => error && truncate(error.message, 80),
      });
      const { since, message } = (await inbox.agents.get(agent))?.queue ?? {};
      if (message !== undefined) note(`Waiting since ${since}: ${message}`);
    });

  queue
    .command('withdraw <agent> <messageId>')
    .description('erase a request that has no task; a queued one is then never sent')
    .run(async ({ inbox }, agent: string, id: string) => {
      await inbox.requests.delete(agent, id);
      print('Withdrawn.');
    });

  queue
    .command('cancel <agent> <messageId>')
    .description('cancel a request, whether it is queued, on its way or at work')
    .jsonFlag()
    .run(
      ({ inbox }, agent: string, id: string) => inbox.requests.cancel(agent, id),
      ({ status, cancelRequestedAt }) => {
        if (cancelRequestedAt === undefined) print('It had already ended.');
        else print(status === 'failed' ? 'Canceled.' : 'Workers cancel its task as soon as they know it.');
      },
    );

  queue
    .command('resend <agent> <messageId>')
    .description('send a failed or unknown request again; the agent may get an unknown one twice')
    .jsonFlag()
    .run(async ({ inbox, json }, agent: string, id: string) =>
      printRequest(await inbox.requests.resend(agent, id), json),
    );

  queue
    .command('hold')
    .description('stop all queued sends')
    .run(async ({ inbox }) => {
      await inbox.queue.hold();
      print('Queued requests wait until "a2a-inbox queue release".');
    });

  queue
    .command('release')
    .description('let queued sends go on')
    .run(async ({ inbox }) => {
      await inbox.queue.release();
      print('Queued requests are being sent.');
    });

  program
    .command('counts')
    .description('count tasks and requests')
    .jsonFlag()
    .option('--agent <name>', "only this agent's")
    .option('--label <key:value...>', 'only with these labels')
    .run(
      ({ inbox }, filter: CountFilter) => inbox.counts(filter),
      (counts) =>
        printRows(
          Object.entries(counts).flatMap(([kind, byName]) =>
            Object.entries<number>(byName).map(([name, count]) => [kind, name, count]),
          ),
        ),
    );
}
