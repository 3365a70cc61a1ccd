import { RIGHTS, type KeyOptions, type KeyRecord } from '../../access/types.js';
import type { PageOptions } from '../../support/paging.js';
import type { Labels, TaskRef } from '../../tasks/records.js';
import { pair, wholeNumber, type Command } from '../command.js';
import { note, print, printPage } from '../output.js';

interface KeyFlags {
  can: KeyOptions['can'];
  label?: Labels;
  agent?: string;
  taskId?: string;
  ttlMs?: number;
}

function limitsOf({ labels = {}, task }: KeyRecord): string | undefined {
  const limits = Object.entries(labels).map((label) => label.join(':'));
  return [...limits, ...(task ? [`${task.agent}/${task.taskId}`] : [])].join(' ') || undefined;
}

export function addAccess(program: Command): void {
  const keys = program.command('keys').description('list, create and revoke keys for the HTTP API');

  keys
    .command('list', { isDefault: true })
    .description('list keys, newest first')
    .listFlags()
    .option('--label <key:value...>', 'only with these labels')
    .run(
      ({ inbox }, filter: PageOptions) => inbox.keys.list(filter),
      (page) =>
        printPage(page, 'No keys. Make one: a2a-inbox keys create <name> --can read', {
          ID: ({ id }) => id,
          NAME: ({ name }) => name,
          CAN: ({ can }) => can.join(','),
          LIMITS: limitsOf,
          EXPIRES: ({ expiresAt }) => expiresAt,
        }),
    );

  keys
    .command('create <name>')
    .description('make a key, and print its token')
    .jsonFlag()
    .requiredOption('--can <right...>', RIGHTS.join(', '), (text: string, earlier?: string[]) => [
      ...(earlier ?? []),
      ...text.split(','),
    ])
    .option('--label <key:value>', 'limit it to what has this label; may be repeated', pair)
    .option('--agent <name>', "with --task-id: the task's agent")
    .option('--task-id <id>', 'limit it to this task')
    .option(
      '--ttl-ms <ms>',
      "how long it lasts (default: 15 minutes for a task's key, else for ever)",
      wholeNumber,
    )
    .run(
      ({ inbox }, name: string, { label: labels, agent, taskId, ...options }: KeyFlags) => {
        const task = (agent ?? taskId) === undefined ? undefined : ({ agent, taskId } as TaskRef);
        return inbox.keys.create({ name, labels, task, ...options });
      },
      ({ id, token }) => {
        note(`Made ${id}. Its token is not shown again.`);
        print(token);
      },
    );

  keys
    .command('delete <id>')
    .description('revoke a key')
    .run(
      ({ inbox }, id: string) => inbox.keys.delete(id),
      () => print('Revoked.'),
    );

  program
    .command('audit')
    .description('list who changed, answered, erased or read a secret of what, newest first')
    .listFlags()
    .run(
      ({ inbox }, options: PageOptions) => inbox.audit.list(options),
      (page) =>
        printPage(page, 'The audit log is empty.', {
          TIME: ({ at }) => at,
          BY: ({ by, keyId }) => (keyId ? `${by} (${keyId})` : by),
          ACTION: ({ action, error }) => (error ? `${action} (${error})` : action),
          OF: ({ agent, taskId, target }) => [agent, taskId, target].filter(Boolean).join(' ') || undefined,
          FIELDS: ({ fields }) => fields?.join(',') || undefined,
        }),
    );
}
