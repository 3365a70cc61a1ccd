import type { TaskChanges } from '../../actions/update.js';
import { noSuchTask } from '../../agents/task-refs.js';
import type { Inbox } from '../../library/inbox.js';
import { resultOf, type ResultOptions } from '../../tasks/result.js';
import type { TaskFilter } from '../../queries/types.js';
import type { DeliveryProgress } from '../../subscribers/types.js';
import type { PageOptions } from '../../support/paging.js';
import { truncate } from '../../support/text.js';
import type { Labels, TaskRecord, TaskRef } from '../../tasks/records.js';
import { pair, withCleared, type Command } from '../command.js';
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
import { stopSignal } from '../session.js';
import { addFiles } from './files.js';

const stateOf = ({ state, lostAt }: TaskRecord): string => (lostAt ? `${state} (lost)` : state);

interface ChangeFlags extends TaskChanges {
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

function printTask(task: TaskRecord): void {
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

async function requireTask(inbox: Inbox, ref: TaskRef): Promise<TaskRecord> {
  const task = await inbox.tasks.get(ref);
  if (!task) throw noSuchTask(ref.agent);
  return task;
}

export function addTasks(program: Command): void {
  const tasks = program.command('tasks').description('list, show, change, sync, cancel and erase tasks');

  tasks
    .command('list', { isDefault: true })
    .description('list tasks, newest first')
    .listFlags()
    .option('--agent <name>', "only this agent's")
    .option('--state <state>', 'only in this state')
    .option('--context-id <id>', 'only in this context')
    .option('--open', 'only those that have not ended')
    .option('--blocked', 'only open ones that cannot be fetched')
    .option('--unreachable', 'only open ones whose last fetch failed, and that are not blocked')
    .option('--overdue', 'only open ones whose deadline has passed')
    .option('--lost', 'only those that their agent no longer knows')
    .option('--waiting', 'only those with an open question, longest wait first')
    .option('--label <key:value...>', 'only with these labels')
    .option('--since <time>', 'only those begun at or after this time')
    .option('--until <time>', 'only those begun before this time')
    .option('--search <text>', "by any id, either end of a task's or context's, or a label's value")
    .run(
      ({ inbox, json }, filter: TaskFilter) => inbox.tasks.list({ ...filter, content: json }),
      (page) =>
        printPage(page, 'No tasks.', {
          AGENT: ({ agent }) => agent,
          TASK: ({ taskId }) => taskId,
          STATE: stateOf,
          UPDATED: ({ updatedAt }) => updatedAt,
          MESSAGE: ({ status }) => truncate(describeParts(status.message?.parts), 60),
        }),
    );

  const onTask = (name: string, description: string): Command =>
    tasks.command(`${name} <agent> <taskId>`).description(description);

  onTask('get', "show a task's record")
    .jsonFlag()
    .run(({ inbox }, agent: string, taskId: string) => requireTask(inbox, { agent, taskId }), printTask);

  onTask('result', "print a task's answer")
    .jsonFlag()
    .option('--partial', 'print what there is of a result that lacks content')
    .run(async ({ inbox, json }, agent: string, taskId: string, options: ResultOptions) => {
      const task = await requireTask(inbox, { agent, taskId });
      if (json) printJson(resultOf(task, options));
      else printResult(task, options);
    });

  addFiles(tasks);

  onTask('events', "list a task's events")
    .listFlags()
    .run(
      ({ inbox }, agent: string, taskId: string, options: PageOptions) =>
        inbox.tasks.events({ agent, taskId }, options),
      (page) =>
        printPage(page, 'No events.', {
          SEQ: ({ seq }) => seq,
          SOURCE: ({ source }) => source,
          EVENT: describeEvent,
        }),
    );

  onTask('deliveries', "say what became of a task's events, for each subscriber")
    .listFlags()
    .run(
      ({ inbox }, agent: string, taskId: string, options: PageOptions) =>
        inbox.tasks.deliveries({ agent, taskId }, options),
      (page) =>
        printPage(page, 'No subscribers.', {
          SUBSCRIBER: ({ subscriber }) => subscriber,
          EVENTS: describeOutcomes,
          'LAST ERROR': ({ attempts }) => attempts.at(-1)?.error,
        }),
    );

  onTask('update', 'change only what is given; a deadline counts from now')
    .jsonFlag()
    .termsFlags()
    .option('--header <name:value>', "one of the task's own credentials; may be repeated", pair)
    .option('--clear <field...>', 'what to remove, such as data or labels.tier')
    .run(({ inbox }, agent: string, taskId: string, flags: ChangeFlags) => {
      const { clear, label: labels, header: headers, ...rest } = flags;
      return inbox.tasks.update({ agent, taskId }, withCleared({ ...rest, labels, headers }, clear));
    }, printTask);

  tasks
    .command('delete-many')
    .description('erase all that has a label')
    .jsonFlag()
    .requiredOption('--label <key:value...>', 'with several, only what has them all')
    .run(
      ({ inbox }, filter: { label: string[] }) => inbox.tasks.deleteMany(filter),
      ({ erased }) => print(`Erased ${erased}.`),
    );

  const calls = {
    sync: 'fetch a task from its agent now',
    cancel: 'ask the agent to cancel a task',
    watch: 'follow a task that was begun elsewhere',
  };
  for (const [verb, description] of Object.entries(calls) as [keyof typeof calls, string][]) {
    onTask(verb, description)
      .jsonFlag()
      .run(({ inbox }, agent: string, taskId: string) => inbox[verb]({ agent, taskId }), printTask);
  }

  onTask('delete', 'erase a task and all that is stored about it').run(
    ({ inbox }, agent: string, taskId: string) => inbox.tasks.delete({ agent, taskId }),
    () => print('Erased.'),
  );
}

export function addTail(program: Command): void {
  program
    .command('tail')
    .description('show events as they happen')
    .jsonFlag()
    .option('--agent <name>', "only this agent's")
    .option('--task-id <id>', "only this task's")
    .run(async ({ inbox, json }, filter: Partial<TaskRef>) => {
      for await (const { event, gap } of inbox.events.stream({ ...filter, signal: stopSignal() })) {
        if (!event) note(gap ? 'Some events were skipped.' : 'Waiting for events. Ctrl-C stops.');
        else if (json) printJson(event, 0);
        else print(describeEvent(event, true));
      }
    });
}
