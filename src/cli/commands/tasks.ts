import type { Command } from 'commander';
import type { TaskChanges } from '../../actions/update.js';
import { noSuchTask } from '../../agents/task-refs.js';
import { resultOf } from '../../queries/result.js';
import type { TaskFilter } from '../../queries/types.js';
import type { DeliveryProgress } from '../../subscribers/types.js';
import { truncate } from '../../support/text.js';
import type { Labels, TaskRecord } from '../../tasks/records.js';
import {
  describeEvent,
  describeParts,
  note,
  print,
  printJson,
  printPage,
  printResult,
  printRows,
} from '../output.js';
import {
  pair,
  stopSignal,
  withCleared,
  withInbox,
  withJsonFlag,
  withListFlags,
  withTermsFlags,
  type ListFlags,
} from '../session.js';

const stateOf = ({ state, lostAt }: TaskRecord): string => (lostAt ? `${state} (lost)` : state);

interface ChangeFlags extends TaskChanges {
  json?: boolean;
  clear?: string[];
  label?: Labels;
  header?: Record<string, string>;
}

/** Such as "1-4 delivered, 5 owed". */
function describeOutcomes({ outcomes }: DeliveryProgress): string {
  const starts = outcomes.filter(({ outcome }, index) => outcome !== outcomes[index - 1]?.outcome);
  return starts
    .map(({ seq, outcome }, index) => {
      const last = (starts[index + 1]?.seq ?? outcomes.length + 1) - 1;
      return `${seq}${last > seq ? `-${last}` : ''} ${outcome}`;
    })
    .join(', ');
}

function printTask(task: TaskRecord, json: boolean | undefined): void {
  if (json) return printJson(task);
  printRows([
    ['task', task.taskId],
    ['context', task.contextId],
    ['state', stateOf(task)],
    ['confirmed', task.confirmed ? 'yes' : 'no'],
    ['push', task.push && [task.push.mode, task.push.reason].filter(Boolean).join(': ')],
    ...(task.openQuestion ? [['question', task.openQuestion]] : []),
    ...(task.fetchError ? [['fetch error', `${task.fetchError.message} (${task.fetchError.code})`]] : []),
    ...(task.continuedAs ? [['continued as', task.continuedAs]] : []),
    ['updated', task.updatedAt],
  ]);
  printResult(task);
}

export function addTasks(program: Command): void {
  const tasks = program.command('tasks').description('list, show, change, sync, cancel and erase tasks');

  withListFlags(tasks.command('list', { isDefault: true }).description('list tasks, newest first'))
    .option('--agent <name>', "only this agent's")
    .option('--state <state>', 'only in this state')
    .option('--context-id <id>', 'only in this context')
    .option('--open', 'only those that have not ended')
    .option('--blocked', 'only open ones that cannot be fetched')
    .option('--overdue', 'only open ones whose deadline has passed')
    .option('--lost', 'only those that their agent no longer knows')
    .option('--label <key:value...>', 'only with these labels')
    .option('--since <time>', 'only those begun at or after this time')
    .option('--until <time>', 'only those begun before this time')
    .option('--search <id>', "by task, context, message, RPC or event id, or a task's or context's beginning")
    .action(({ json, ...filter }: ListFlags & TaskFilter) =>
      withInbox(async (inbox) =>
        printPage(await inbox.tasks.list({ ...filter, content: json === true }), json, 'No tasks.', {
          AGENT: ({ agent }) => agent,
          TASK: ({ taskId }) => taskId,
          STATE: stateOf,
          UPDATED: ({ updatedAt }) => updatedAt,
          MESSAGE: ({ status }) => truncate(describeParts(status.message?.parts), 60),
        }),
      ),
    );

  const onTask = (name: string, description: string): Command =>
    tasks.command(`${name} <agent> <taskId>`).description(description);

  withJsonFlag(onTask('get', "show a task's record")).action(
    (agent: string, taskId: string, { json }: ListFlags) =>
      withInbox(async (inbox) => {
        const task = await inbox.tasks.get({ agent, taskId });
        if (!task) throw noSuchTask(agent);
        printTask(task, json);
      }),
  );

  withJsonFlag(onTask('result', "print a task's answer"))
    .option('--partial', 'print what there is of a result that lacks content')
    .action((agent: string, taskId: string, { json, partial }: { json?: boolean; partial?: boolean }) =>
      withInbox(async (inbox) => {
        const task = await inbox.tasks.get({ agent, taskId });
        if (!task) throw noSuchTask(agent);
        if (json) printJson(resultOf(task, { partial }));
        else printResult(task, { partial });
      }),
    );

  withListFlags(onTask('events', "list a task's events")).action(
    (agent: string, taskId: string, { json, ...page }: ListFlags) =>
      withInbox(async (inbox) =>
        printPage(await inbox.tasks.events({ agent, taskId }, page), json, 'No events.', {
          SEQ: ({ seq }) => seq,
          SOURCE: ({ source }) => source,
          EVENT: (event) => describeEvent(event),
        }),
      ),
  );

  withListFlags(onTask('deliveries', "say what became of a task's events, for each subscriber")).action(
    (agent: string, taskId: string, { json, ...page }: ListFlags) =>
      withInbox(async (inbox) =>
        printPage(await inbox.tasks.deliveries({ agent, taskId }, page), json, 'No subscribers.', {
          SUBSCRIBER: ({ subscriber }) => subscriber,
          EVENTS: describeOutcomes,
          'LAST ERROR': ({ attempts }) => attempts.at(-1)?.error,
        }),
      ),
  );

  withTermsFlags(withJsonFlag(onTask('update', 'change only what is given; a deadline counts from now')))
    .option('--header <name:value>', "one of the task's own credentials; may be repeated", pair)
    .option('--clear <field...>', 'what to remove, such as data or labels.tier')
    .action(
      (
        agent: string,
        taskId: string,
        { json, clear, label: labels, header: headers, ...rest }: ChangeFlags,
      ) =>
        withInbox(async (inbox) =>
          printTask(
            await inbox.tasks.update({ agent, taskId }, withCleared({ ...rest, labels, headers }, clear)),
            json,
          ),
        ),
    );

  withJsonFlag(tasks.command('delete-many').description('erase all that has a label'))
    .requiredOption('--label <key:value...>', 'with several, only what has them all')
    .action(({ json, label }: { json?: boolean; label: string[] }) =>
      withInbox(async (inbox) => {
        const result = await inbox.tasks.deleteMany({ label });
        if (json) printJson(result);
        else print(`Erased ${result.erased}.`);
      }),
    );

  const calls = {
    sync: 'fetch a task from its agent now',
    cancel: 'ask the agent to cancel a task',
    watch: 'follow a task that was begun elsewhere',
  };
  for (const [verb, description] of Object.entries(calls) as [keyof typeof calls, string][]) {
    withJsonFlag(onTask(verb, description)).action((agent: string, taskId: string, { json }: ListFlags) =>
      withInbox(async (inbox) => printTask(await inbox[verb]({ agent, taskId }), json)),
    );
  }

  onTask('delete', 'erase a task and all that is stored about it').action((agent: string, taskId: string) =>
    withInbox(async (inbox) => {
      await inbox.tasks.delete({ agent, taskId });
      print('Erased.');
    }),
  );
}

export function addTail(program: Command): void {
  withJsonFlag(program.command('tail').description('show events as they happen'))
    .option('--agent <name>', "only this agent's")
    .option('--task-id <id>', "only this task's")
    .action(({ json, ...filter }: { json?: boolean; agent?: string; taskId?: string }) =>
      withInbox(async (inbox) => {
        for await (const { event, gap } of inbox.events.stream({ ...filter, signal: stopSignal() })) {
          if (!event) note(gap ? 'Some events were skipped.' : 'Waiting for events. Ctrl-C stops.');
          else if (json) printJson(event, 0);
          else print(describeEvent(event, true));
        }
      }),
    );
}
