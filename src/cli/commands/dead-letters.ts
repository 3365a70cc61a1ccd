import { InboxError } from '../../support/errors.js';
import type { PageOptions } from '../../support/paging.js';
import { truncate } from '../../support/text.js';
import type { Command } from '../command.js';
import { print, printPage } from '../output.js';
import { EXIT } from '../session.js';

export function addDeadLetters(program: Command): void {
  const deadLetters = program.command('dead-letters').description('list, replay and discard dead letters');
  const subcommand = (usage: string, description: string): Command =>
    deadLetters
      .command(usage, { isDefault: usage === 'list' })
      .description(description)
      .option('--subscriber <name>', "only this subscriber's");

  subcommand('list', 'list dead letters, newest first')
    .listFlags()
    .run(
      ({ inbox, json }, filter: PageOptions) => inbox.deadLetters.list({ ...filter, content: json }),
      (page) =>
        printPage(page, 'No dead letters.', {
          ID: ({ id }) => id,
          EVENT: ({ event }) => event.type,
          TASK: ({ event }) => `${event.agent}/${event.taskId ?? '-'}`,
          ATTEMPTS: ({ attempts }) => attempts.length,
          'LAST ERROR': ({ attempts }) => truncate(attempts.at(-1)?.error ?? '', 80),
        }),
    );

  const actions = { replay: 'deliver dead letters again', discard: 'give dead letters up' };
  for (const verb of ['replay', 'discard'] as const) {
    const command = subcommand(`${verb} [ids...]`, actions[verb]).jsonFlag();
    if (verb === 'replay') command.option('--all', 'every one');
    command.run(
      async ({ inbox }, ids: string[], { all, subscriber }: { all?: boolean; subscriber?: string }) => {
        if (ids.length === 0 && !all && subscriber === undefined)
          throw new InboxError('invalid_input', `Say which to ${verb}: give their ids, or see --help`);
        const result = await inbox.deadLetters[verb]({ subscriber, ids: ids.length > 0 ? ids : undefined });
        if ((Object.values(result)[0] ?? 0) < new Set(ids).size) process.exitCode = EXIT.failed;
        return result;
      },
      (result, ids: string[]) =>
        print(`${Object.values(result)[0]}${ids.length > 0 ? ` of ${ids.length}` : ''} ${verb}ed.`),
    );
  }
}
