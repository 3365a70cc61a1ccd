import type { Command } from 'commander';
import { noSuchTask } from '../../agents/task-refs.js';
import { resultOf } from '../../queries/result.js';
import type { TaskFilter } from '../../queries/types.js';
import { truncate } from '../../support/text.js';
import type { TaskRecord } from '../../tasks/records.js';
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
import { stopSignal, withInbox, withJsonFlag, withListFlags, type ListFlags } from '../session.js';

const stateOf = ({ state, lostAt }: TaskRecord): string => (lostAt ? `${state} (lost)` : state);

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
  const tasks = program.command('tasks').description('list, show, sync, cancel and erase tasks');

  withListFlags(tasks.command('list', { isDefault: true }).description('list tasks, newest first'))
    .option('--agent <name>', "only this agent's")
    .option('--state <state>', 'only in this state')
    .option('--context-id <id>', 'only in this context')
    .option('--open', 'only those that have not ended')
    .option('--blocked', 'only open ones that cannot be fetched')
    .option('--overdue', 'only open ones whose deadline has passed')
    .option('--lost', 'only those that their agent no longer knows')
    .option('--label <key:value...>', 'only with these labels')
    .option('--search <id>', 'by task, context, message or RPC id')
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

  withJsonFlag(onTask('get', "show a task's record").alias('show')).action(
    (agent: string, taskId: string, { json }: ListFlags) =>
      withInbox(async (inbox) => {
        const task = await inbox.tasks.get({ agent, taskId });
        if (!task) throw noSuchTask(agent);
        printTask(task, json);
      }),
  );

  withJsonFlag(onTask('result', "print a task's answer")).action(
    (agent: string, taskId: string, { json }: ListFlags) =>
      withInbox(async (inbox) => {
        const task = await inbox.tasks.get({ agent, taskId });
        if (!task) throw noSuchTask(agent);
        if (json) printJson(resultOf(task));
        else printResult(task);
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

  onTask('delete', 'erase a task and all that is held of it').action((agent: string, taskId: string) =>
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
