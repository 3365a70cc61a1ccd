import type { Command } from 'commander';
import { InboxError } from '../../support/errors.js';
import { truncate } from '../../support/text.js';
import { print, printJson, printPage } from '../output.js';
import { EXIT, withInbox, withJsonFlag, withListFlags, type ListFlags } from '../session.js';

export function addDeadLetters(program: Command): void {
  const deadLetters = program.command('dead-letters').description('list, replay and discard dead letters');
  const subcommand = (usage: string, description: string): Command =>
    deadLetters
      .command(usage, { isDefault: usage === 'list' })
      .description(description)
      .option('--subscriber <name>', "only this subscriber's");

  withListFlags(subcommand('list', 'list dead letters, newest first')).action(
    ({ json, ...filter }: ListFlags) =>
      withInbox(async (inbox) =>
        printPage(
          await inbox.deadLetters.list({ ...filter, content: json === true }),
          json,
          'No dead letters.',
          {
            ID: ({ id }) => id,
            EVENT: ({ event }) => event.type,
            TASK: ({ event }) => `${event.agent}/${event.taskId ?? '-'}`,
            ATTEMPTS: ({ attempts }) => attempts.length,
            'LAST ERROR': ({ attempts }) => truncate(attempts.at(-1)?.error ?? '', 80),
          },
        ),
      ),
  );

  const actions = { replay: 'deliver dead letters again', discard: 'give dead letters up' };
  for (const [verb, description] of Object.entries(actions) as [keyof typeof actions, string][]) {
    const command = withJsonFlag(subcommand(`${verb} [ids...]`, description));
    if (verb === 'replay') command.option('--all', 'every one');
    command.action(
      (ids: string[], { json, all, subscriber }: { json?: boolean; all?: boolean; subscriber?: string }) =>
        withInbox(async (inbox) => {
          if (ids.length === 0 && !all && subscriber === undefined) {
            throw new InboxError('invalid_input', `Say which to ${verb}: give their ids, or see --help`);
          }
          const result = await inbox.deadLetters[verb]({
            subscriber,
            ids: ids.length > 0 ? ids : undefined,
          });
          const [count = 0] = Object.values(result);
          if (json) printJson(result);
          else print(`${count}${ids.length > 0 ? ` of ${ids.length}` : ''} ${verb}ed.`);
          if (count < new Set(ids).size) process.exitCode = EXIT.failed;
        }),
    );
  }
}
