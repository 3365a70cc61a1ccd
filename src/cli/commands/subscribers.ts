import type { RetryOptions } from '../../config/options.js';
import { noSuchSubscriber } from '../../subscribers/registry.js';
import type { ReplayOptions, SubscriberConfig, SubscriberRecord } from '../../subscribers/types.js';
import type { PageOptions } from '../../support/paging.js';
import { withLabels } from '../../tasks/head.js';
import type { Labels } from '../../tasks/records.js';
import { pair, wholeNumber, withCleared, type Command } from '../command.js';
import { note, print, printPage, printRows } from '../output.js';

interface SubscriberFlags extends Pick<SubscriberConfig, 'events' | 'agents' | 'from'>, RetryOptions {
  label?: Labels;
  header?: Record<string, string>;
  clear?: string[];
}

function configOf(flags: SubscriberFlags): object {
  const { events, agents, label: labels, header: headers, attempts, delayMs } = flags;
  const retry = (attempts ?? delayMs) === undefined ? undefined : { attempts, delayMs };
  return { events, agents, labels, headers, retry };
}

function withConfigFlags(command: Command): Command {
  return command
    .jsonFlag()
    .option('--events <pattern...>', 'such as task.completed or "artifact.*" (default: all)')
    .option('--agents <name...>', "only these agents' events")
    .option('--label <key:value>', 'only events with this label; may be repeated', pair)
    .option('--header <name:value>', 'a header for each callback; may be repeated', pair)
    .option('--attempts <count>', 'tries in all', wholeNumber)
    .option('--delay-ms <ms>', 'the first pause between tries', wholeNumber);
}

function printSubscriber(subscriber: SubscriberRecord): void {
  const { name, url, events, agents, labels = {}, health, paused, lastError } = subscriber;
  const rows = [
    ['name', name],
    ['url', url],
    ['events', events.join(' ')],
    ['agents', agents?.join(' ')],
    ['labels', withLabels([], labels).join(' ') || undefined],
    ['health', paused ? `${health}, paused` : health],
    ['last error', lastError && `${lastError.message} (${lastError.at})`],
    ['next try', subscriber.nextTryAt],
    ['backlog', subscriber.backlog],
    ['dead letters', subscriber.deadLetters],
    ['replays', subscriber.replays || undefined],
  ];
  printRows(rows.filter(([, value]) => value !== undefined));
}

function printSecret({ secret }: { secret: string }): void {
  note('Verify callbacks with this secret:');
  print(secret);
}

export function addSubscribers(program: Command): void {
  const subscribers = program
    .command('subscribers')
    .description('list, set, pause, replay and delete subscribers');

  subscribers
    .command('list', { isDefault: true })
    .description('list subscribers')
    .listFlags()
    .run(
      ({ inbox }, options: PageOptions) => inbox.subscribers.list(options),
      (page) =>
        printPage(page, 'No subscribers yet.', {
          NAME: ({ name }) => name,
          KIND: ({ kind }) => kind,
          STATE: ({ paused }) => (paused ? 'paused' : 'active'),
          BACKLOG: ({ backlog }) => backlog,
          'DEAD LETTERS': ({ deadLetters }) => deadLetters,
          HEALTH: ({ health }) => health,
        }),
    );

  subscribers
    .command('get <name>')
    .description('show a subscriber, with its last error')
    .jsonFlag()
    .run(async ({ inbox }, name: string) => {
      const subscriber = await inbox.subscribers.get(name);
      if (!subscriber) throw noSuchSubscriber(name);
      return subscriber;
    }, printSubscriber);

  withConfigFlags(subscribers.command('set <name> <url>'))
    .description('create an HTTP subscriber, or replace its configuration')
    .option('--from <when>', 'where a new one begins: now (default), start, or a time')
    .run(
      ({ inbox }, name: string, url: string, flags: SubscriberFlags) =>
        inbox.subscribers.set(name, { url, from: flags.from, ...configOf(flags) }),
      printSecret,
    );

  withConfigFlags(subscribers.command('update <name> [url]'))
    .description('change only what is given')
    .option('--clear <field...>', 'what to remove, such as agents or headers.authorization')
    .run(
      ({ inbox }, name: string, url: string | undefined, flags: SubscriberFlags) =>
        inbox.subscribers.update(name, withCleared({ url, ...configOf(flags) }, flags.clear)),
      printSubscriber,
    );

  subscribers
    .command('secret <name>')
    .description('show the signing secret')
    .jsonFlag()
    .run(({ inbox }, name: string) => inbox.subscribers.secret(name), printSecret);

  subscribers
    .command('rotate <name>')
    .description('make a new signing secret')
    .jsonFlag()
    .option('--overlap-ms <ms>', 'how long callbacks carry both signatures (default: a day)', wholeNumber)
    .run(({ inbox }, name: string, flags: object) => inbox.subscribers.rotate(name, flags), printSecret);

  subscribers
    .command('replay <name>')
    .description('deliver past events again')
    .jsonFlag()
    .requiredOption('--since <time>', 'such as 2026-01-31 or 2026-01-31T09:00:00Z')
    .option('--until <time>', 'default: now')
    .option('--events <pattern...>', 'only these')
    .option('--agent <name>', "only this agent's")
    .option('--label <key:value...>', 'only with these labels')
    .option('--dry-run', 'only count them')
    .run(
      ({ inbox }, name: string, options: ReplayOptions) => inbox.subscribers.replay(name, options),
      ({ replayed }, _name: string, { dryRun }: ReplayOptions) =>
        print(`${dryRun ? 'Would replay' : 'Replaying'} ${replayed} event${replayed === 1 ? '' : 's'}.`),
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
      .run(async ({ inbox }, name: string) => {
        await inbox.subscribers[verb](name);
        print(`${done} "${name}".`);
      });
  }
}
