import { isWaiting, type Part } from '../protocol/model.js';
import { textOf } from '../protocol/text.js';
import type { Page } from '../support/paging.js';
import { printable, printableJson, truncate } from '../support/text.js';
import type { InboxEvent } from '../tasks/events.js';
import type { TaskRecord, TaskResult } from '../tasks/records.js';
import { questionOf, resultOf, type ResultOptions } from '../tasks/result.js';

type Cell = string | number | undefined;

/** All output goes through here or `printJson`, so that an agent's control characters never reach a terminal. */
export function print(text = '', out: NodeJS.WriteStream = process.stdout): void {
  const lines = text.split(/\r?\n/).map((line) => line.split('\t').map(printable).join('\t'));
  out.write(`${lines.join('\n')}\n`);
}

/** For people, beside output that a script may be reading. */
export function note(text: string): void {
  print(text, process.stderr);
}

export function printJson(value: unknown, indent = 2): void {
  process.stdout.write(`${printableJson(JSON.stringify(value, undefined, indent))}\n`);
}

export function printRows(rows: Cell[][]): void {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell ?? '-'))));
  const widthOf = (column: number): number => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  for (const row of cells) print(row.map(pad).join('  ').trimEnd());
}

export function printPage<Item>(
  page: Page<Item>,
  empty: string,
  columns: Record<string, (item: Item) => Cell>,
): void {
  const rows = page.items.map((item) => Object.values(columns).map((cell) => cell(item)));
  if (rows.length === 0) print(empty);
  else printRows([Object.keys(columns), ...rows]);
  if (page.nextCursor) note(`There is more: add --cursor ${page.nextCursor}`);
}

export function describeParts(parts: Part[] = [], between = '\n'): string {
  const describe = (part: Part): string => {
    if (part.text !== undefined) return part.text;
    if ('data' in part) return JSON.stringify(part.data);
    return `[${[part.filename ?? 'file', part.url].filter(Boolean).join(' ')}]`;
  };
  return parts.map(describe).join(between);
}

function detailOf(event: InboxEvent): string {
  if ('artifact' in event)
    return `${event.artifact.name ?? event.artifact.artifactId}: ${describeParts(event.artifact.parts, '')}`;
  if ('status' in event) return describeParts(event.status.message?.parts);
  if ('message' in event) return describeParts(event.message.parts);
  if (event.type === 'task.blocked') return event.task.fetchError?.message ?? '';
  if (event.type === 'task.continued') return `as ${event.task.continuedAs}`;
  if ('group' in event) return `${event.group.id}: ${event.group.state}`;
  if ('webhook' in event) return event.webhook.name ?? event.webhook.id;
  if ('request' in event) return event.request.error?.message ?? '';
  return 'waitingOn' in event ? `waiting on ${event.waitingOn}` : '';
}

/** One line. */
export function describeEvent(event: InboxEvent, withTask = false): string {
  const clock = new Date(event.at).toTimeString().slice(0, 8);
  const task = withTask ? [`${event.agent}/${event.taskId ?? '-'}`] : [];
  return printable(
    [clock, ...task, event.type.padEnd(19), truncate(detailOf(event), 160)].join('  ').trimEnd(),
  );
}

/** The task's question, or else its answer. Only those go to standard output. */
export function printResult(task: TaskRecord, options?: ResultOptions): void {
  if (isWaiting(task.state)) return print(questionOf(task));
  const result = resultOf(task, options);
  const said = textOf(task.status.message);
  if (said && !said.includes(result.text) && task.state !== 'completed') note(said);
  printContent(result);
}

export function printContent({ text, data, files }: TaskResult): void {
  if (text) print(text);
  for (const part of [...data.map((value) => ({ data: value })), ...files]) print(describeParts([part]));
}
