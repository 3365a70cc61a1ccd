import type { Command } from 'commander';
import type { RetryOptions } from '../../config/options.js';
import { noSuchSubscriber } from '../../subscribers/registry.js';
import type { ReplayOptions, SubscriberConfig, SubscriberRecord } from '../../subscribers/types.js';
import { withLabels } from '../../tasks/head.js';
import type { Labels } from '../../tasks/records.js';
import { note, print, printJson, printPage, printRows } from '../output.js';
import {
  pair,
  wholeNumber,
  withCleared,
  withInbox,
  withJsonFlag,
  withListFlags,
  type ListFlags,
} from '../session.js';

interface SubscriberFlags extends Pick<SubscriberConfig, 'events' | 'agents' | 'from'>, RetryOptions {
  json?: boolean;
  label?: Labels;
  header?: Record<string, string>;
  clear?: string[];
}

function configOf({
  events,
  agents,
  label: labels,
  header: headers,
  attempts,
  delayMs,
}: SubscriberFlags): object {
  const retry = (attempts ?? delayMs) === undefined ? undefined : { attempts, delayMs };
  return { events, agents, labels, headers, retry };
}

function withConfigFlags(command: Command): Command {
  return withJsonFlag(command)
    .option('--events <pattern...>', 'such as task.completed or "artifact.*" (default: all)')
    .option('--agents <name...>', "only these agents' events")
    .option('--label <key:value>', 'only events with this label; may be repeated', pair)
    .option('--header <name:value>', 'a header for each callback; may be repeated', pair)
    .option('--attempts <count>', 'tries in all', wholeNumber)
    .option('--delay-ms <ms>', 'the first pause between tries', wholeNumber);
}

function printSubscriber(subscriber: SubscriberRecord, json: boolean | undefined): void {
  if (json) return printJson(subscriber);
  const {
    name,
    url,
    events,
    agents,
    labels = {},
    health,
    paused,
    lastError,
    nextTryAt,
    backlog,
    deadLetters,
    replays,
  } = subscriber;
  const rows = [
    ['name', name],
    ['url', url],
    ['events', events.join(' ')],
    ['agents', agents?.join(' ')],
    ['labels', withLabels([], labels).join(' ') || undefined],
    ['health', paused ? `${health}, paused` : health],
    ['last error', lastError && `${lastError.message} (${lastError.at})`],
    ['next try', nextTryAt],
    ['backlog', backlog],
    ['dead letters', deadLetters],
    ['replays', replays || undefined],
  ];
  printRows(rows.filter(([, value]) => value !== undefined));
}

function printSecret(result: { secret: string }, json: boolean | undefined): void {
  if (json) return printJson(result);
  note('Verify callbacks with this secret:');
  print(result.secret);
}

export function addSubscribers(program: Command): void {
  const subscribers = program
    .command('subscribers')
    .description('list, set, pause, replay and delete subscribers');

  withListFlags(subscribers.command('list', { isDefault: true }).description('list subscribers')).action(
    ({ json, ...page }: ListFlags) =>
      withInbox(async (inbox) =>
        printPage(await inbox.subscribers.list(page), json, 'No subscribers yet.', {
          NAME: ({ name }) => name,
          KIND: ({ kind }) => kind,
          STATE: ({ paused }) => (paused ? 'paused' : 'active'),
          BACKLOG: ({ backlog }) => backlog,
          'DEAD LETTERS': ({ deadLetters }) => deadLetters,
          HEALTH: ({ health }) => health,
        }),
      ),
  );

  withJsonFlag(
    subscribers.command('get <name>').description('show a subscriber, with its last error'),
  ).action((name: string, { json }: ListFlags) =>
    withInbox(async (inbox) => {
      const subscriber = await inbox.subscribers.get(name);
      if (!subscriber) throw noSuchSubscriber(name);
      printSubscriber(subscriber, json);
    }),
  );

  withConfigFlags(
    subscribers
      .command('set <name> <url>')
      .description('create an HTTP subscriber, or replace its configuration'),
  )
    .option('--from <when>', 'where a new one begins: now (default), start, or a time')
    .action((name: string, url: string, flags: SubscriberFlags) =>
      withInbox(async (inbox) =>
        printSecret(
          await inbox.subscribers.set(name, { url, from: flags.from, ...configOf(flags) }),
          flags.json,
        ),
      ),
    );

  withConfigFlags(subscribers.command('update <name> [url]').description('change only what is given'))
    .option('--clear <field...>', 'what to remove, such as agents or headers.authorization')
    .action((name: string, url: string | undefined, flags: SubscriberFlags) =>
      withInbox(async (inbox) =>
        printSubscriber(
          await inbox.subscribers.update(name, withCleared({ url, ...configOf(flags) }, flags.clear)),
          flags.json,
        ),
      ),
    );

  withJsonFlag(subscribers.command('secret <name>').description('show the signing secret')).action(
    (name: string, { json }: ListFlags) =>
      withInbox(async (inbox) => printSecret(await inbox.subscribers.secret(name), json)),
  );

  withJsonFlag(subscribers.command('rotate <name>').description('make a new signing secret'))
    .option('--overlap-ms <ms>', 'how long callbacks carry both signatures (default: a day)', wholeNumber)
    .action((name: string, { json, overlapMs }: { json?: boolean; overlapMs?: number }) =>
      withInbox(async (inbox) => printSecret(await inbox.subscribers.rotate(name, { overlapMs }), json)),
    );

  withJsonFlag(subscribers.command('replay <name>').description('deliver past events again'))
    .requiredOption('--since <time>', 'such as 2026-01-31 or 2026-01-31T09:00:00Z')
    .option('--until <time>', 'default: now')
    .option('--events <pattern...>', 'only these')
    .option('--agent <name>', "only this agent's")
    .option('--label <key:value...>', 'only with these labels')
    .option('--dry-run', 'only count them')
    .action((name: string, { json, ...options }: ReplayOptions & { json?: boolean }) =>
      withInbox(async (inbox) => {
        const result = await inbox.subscribers.replay(name, options);
        if (json) printJson(result);
        else
          print(
            `${options.dryRun ? 'Would replay' : 'Replaying'} ${result.replayed} event${result.replayed === 1 ? '' : 's'}.`,
          );
      }),
    );

  const actions = {
    pause: ['pause a subscriber', 'Paused'],
    resume: ['resume a subscriber', 'Resumed'],
    retry: ['try now what is waiting for another attempt', 'Retrying'],
    delete: ['delete a subscriber', 'Deleted'],
  } as const;
  for (const verb of Object.keys(actions) as (keyof typeof actions)[]) {
    const [description, done] = actions[verb];
    subscribers
      .command(`${verb} <name>`)
      .description(description)
      .action((name: string) =>
        withInbox(async (inbox) => {
          await inbox.subscribers[verb](name);
          print(`${done} "${name}".`);
        }),
      );
  }
}
