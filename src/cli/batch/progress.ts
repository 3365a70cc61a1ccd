import pMap from 'p-map';
import type { Counts } from '../../queries/types.js';
import { readOutcome } from '../../requests/outcome.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { sleep } from '../../support/async.js';
import { InboxError } from '../../support/errors.js';
import type { Outcome } from '../../tasks/outcomes.js';
import { note } from '../output.js';
import type { Session } from '../session.js';

export interface Batch {
  agent: string;
  label: string;
  total: number;
  /** The ids of its messages that have another `batch` label, as those from an earlier version of the file do. */
  outside: string[];
}

/** On a terminal the line is rewritten. Elsewhere each new state gets a line of its own. */
export function progressLine(): (text: string, isLast?: boolean) => void {
  let shown: string | undefined;
  return (text, isLast) => {
    if (process.stderr.isTTY) process.stderr.write(`\r\u001b[K${text}${isLast ? '\n' : ''}`);
    else if (text !== shown) note(text);
    shown = text;
  };
}

type Standing = 'completed' | 'queued' | 'running' | 'waiting for input' | 'failed' | 'unknown';

/** How many messages have each standing. */
export type Tally = Record<Standing, number>;

function tally({ tasks, requests }: Counts): Tally {
  const waiting = tasks['input-required'] + tasks['auth-required'];
  return {
    completed: tasks.completed,
    queued: requests.queued,
    running: requests.pending + tasks.open - waiting,
    'waiting for input': waiting,
    failed: requests.failed + tasks.failed + tasks.rejected + tasks.canceled + tasks.lost,
    unknown: requests.unknown,
  };
}

const STANDINGS: Record<Outcome['state'], Standing> = {
  completed: 'completed',
  open: 'running',
  question: 'waiting for input',
  failed: 'failed',
  canceled: 'failed',
  unknown: 'unknown',
};

/** Undefined if the message has been erased. */
async function standingOf({ runtime }: Session, agent: string, id: string): Promise<Standing | undefined> {
  const record = (await runtime.store.requests.find(agent, id))?.record;
  if (record?.status === 'queued') return 'queued';
  return record && STANDINGS[(await readOutcome(runtime, record, { content: false })).state];
}

function describeTally({ completed, ...rest }: Tally, total: number): string {
  const others = Object.entries(rest).flatMap(([name, count]) => (count > 0 ? `${count} ${name}` : []));
  return [`${completed} of ${total} completed`, ...others].join(', ');
}

/** Shows progress until each of the batch's tasks has ended or asks a question. */
export async function awaitBatch(session: Session, batch: Batch, timeoutMs?: number): Promise<Tally> {
  const { agent, label, total, outside } = batch;
  const show = progressLine();
  const deadline = performance.now() + (timeoutMs || Infinity);
  // The counts of their own labels would include lines that the file no longer has.
  let standings: (Standing | undefined)[] = [];
  const look = async (id: string, index: number): Promise<Standing | undefined> =>
    standings[index] === 'completed' ? 'completed' : standingOf(session, agent, id);
  for (;;) {
    standings = await pMap(outside, look, { concurrency: 16 });
    const all = tally(await session.inbox.counts({ agent, label }));
    for (const standing of standings) if (standing) all[standing] += 1;
    const isDone = all.queued + all.running === 0;
    const isLate = performance.now() > deadline;
    show(describeTally(all, total), isDone || isLate);
    if (isDone) return all;
    if (isLate)
      throw new InboxError('wait_timeout', 'The batch is not done. To go on waiting, run this again.');
    await sleep(TIMINGS.readers.pollMs);
  }
}
