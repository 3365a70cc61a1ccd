import { readFile } from 'node:fs/promises';
import type { GroupFilter, GroupOptions } from '../../groups/options.js';
import { noSuchGroup } from '../../groups/read.js';
import { InboxError } from '../../support/errors.js';
import { messageOf, printable, truncate } from '../../support/text.js';
import { GROUP_STATES, type GroupRecord } from '../../tasks/outcomes.js';
import { wholeNumber, type Command } from '../command.js';
import { readSavedJson } from '../json-file.js';
import { print, printPage, printRows } from '../output.js';
import { EXIT, requireWorker, type Session } from '../session.js';

interface WaitFlags {
  wait?: boolean;
  timeoutMs?: number;
}

function printGroup({ id, state, members }: GroupRecord): void {
  print(`Group ${printable(id)} is ${state}.`);
  printRows([
    ['MEMBER', 'AGENT', 'STATE', 'MESSAGE', 'SAYS'],
    ...Object.entries(members).map(([name, { agent, state: own, messageId, question, reason, text }]) => [
      name,
      agent,
      own,
      messageId,
      truncate(question ?? reason ?? text, 80),
    ]),
  ]);
}

async function readOptions(path: string): Promise<GroupOptions> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new InboxError('invalid_input', `The file cannot be read: ${messageOf(error)}`);
  });
  return readSavedJson(bytes, path) as GroupOptions;
}

/** With `--wait`, the exit code says how the group ended. */
async function readGroup(
  { inbox, runtime }: Session,
  id: string,
  { wait, timeoutMs }: WaitFlags,
): Promise<GroupRecord> {
  if (wait) await requireWorker(runtime);
  const group = await inbox.groups.get(id, { waitMs: wait ? (timeoutMs ?? Number.MAX_SAFE_INTEGER) : 0 });
  if (!group) throw noSuchGroup();
  if (wait && group.state !== 'completed')
    process.exitCode = group.state === 'open' ? EXIT.timeout : EXIT.failed;
  return group;
}

export function addGroups(program: Command): void {
  const groups = program
    .command('groups')
    .description('create, list, show, cancel and erase groups of sends');
  const waiting = (command: Command): Command =>
    command
      .jsonFlag()
      .option('--wait', 'wait for its ending; exits 0 completed, 1 not, 4 timeout')
      .option('--timeout-ms <ms>', 'wait no longer than this', wholeNumber);

  groups
    .command('list', { isDefault: true })
    .description('list groups, newest first')
    .listFlags()
    .option('--state <state>', GROUP_STATES.join(', '))
    .option('--label <key:value...>', 'only with these labels')
    .run(
      ({ inbox, json }, filter: GroupFilter) => inbox.groups.list({ ...filter, content: json }),
      (page) =>
        printPage(page, 'No groups.', {
          GROUP: ({ id }) => id,
          STATE: ({ state }) => state,
          COMPLETED: ({ members }) => {
            const all = Object.values(members);
            return `${all.filter(({ state }) => state === 'completed').length} of ${all.length}`;
          },
          CREATED: ({ createdAt }) => createdAt,
        }),
    );

  waiting(groups.command('create <id> <file>'))
    .description(
      'queue a group from a JSON file, such as {"members": {"hotel": {"agent": "a", "text": "…"}}}',
    )
    .run(async (session, id: string, file: string, flags: WaitFlags) => {
      const options = await readOptions(file);
      if (flags.wait) await requireWorker(session.runtime);
      await session.inbox.groups.create(id, options);
      return readGroup(session, id, flags);
    }, printGroup);

  waiting(groups.command('get <id>'))
    .description("show a group, with its members' outcomes")
    .run(readGroup, printGroup);

  groups
    .command('cancel <id>')
    .description('end a group, and cancel its members that have not ended')
    .jsonFlag()
    .run(({ inbox }, id: string) => inbox.groups.cancel(id), printGroup);

  groups
    .command('delete <id>')
    .description('erase a group that has ended; its members stay')
    .run(
      ({ inbox }, id: string) => inbox.groups.delete(id),
      () => print('Erased.'),
    );
}
