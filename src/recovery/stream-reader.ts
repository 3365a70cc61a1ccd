import { accessOf, credentialsId } from '../agents/credentials.js';
import { AgentClient } from '../client/client.js';
import { cannotWork } from '../client/errors.js';
import { NoRoomError } from '../intake/headroom.js';
import { gapOf } from '../intake/intake.js';
import { isStop, isTerminal, isWaiting, stateOf, type Update } from '../protocol/model.js';
import type { Runtime } from '../runtime.js';
import { backoff } from '../scheduling/backoff.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { messageOf } from '../support/text.js';
import { newArrival, taskOf, type CallStart } from '../tasks/arrival.js';
import { fetchStart } from '../tasks/head.js';
import { Offsets } from './offsets.js';

/** After this many openings in a row that brought nothing, the task is left to polls. */
const MAX_FRUITLESS = 5;

interface Reading {
  /** It said more than its opening snapshot. */
  hadNews: boolean;
  /** It has told of a question or of the end, so it is right to close. */
  isAtStop: boolean;
  /** The agent has reported the task's end. */
  hasEnded?: boolean;
}

interface Stream {
  agent: string;
  taskId: string;
  updates: AsyncIterable<Update>;
  offsets: Offsets;
  /** For a subscription: what the record showed when it was asked for. */
  start?: CallStart;
  /** Called after each update. True closes the stream. */
  isLast?(update: Update): boolean;
}

/** Takes a stream's updates to intake, until the task or the stream ends. Notes in `reading` how far it came. */
async function pass({ intake }: Runtime, stream: Stream, reading: Reading): Promise<void> {
  const { agent, taskId, updates, offsets } = stream;
  let { start } = stream;
  for await (const update of updates) {
    // Some agents share one stream between the tasks of a context.
    if ((update.taskId ?? taskId) !== taskId) continue;
    const opening = update.kind === 'snapshot' ? start : undefined;
    const arrival = {
      ...newArrival(agent, 'stream', { ...update, taskId }),
      ...opening,
      offset: offsets.place(update),
    };
    await intake.submit(arrival, { waitMs: TIMINGS.apply.roomWaitMs });
    start = undefined;
    reading.hadNews ||= !opening;
    const state = stateOf(update);
    if ('state' in update) reading.isAtStop = isStop(state);
    reading.hasEnded = isTerminal(state);
    if (reading.hasEnded || stream.isLast?.(update)) return;
  }
}

/** Tells the task that its stream is gone. `fault` is undefined if the agent closed it. */
function reportBreak(
  { intake, log, metrics, settings }: Runtime,
  { agent, taskId }: Pick<Stream, 'agent' | 'taskId'>,
  fault: unknown,
  lasting: boolean,
): Promise<void> {
  const reason = fault === undefined ? 'The agent closed it' : messageOf(fault);
  metrics.streamBreaks.inc({ agent });
  log[lasting ? 'info' : 'debug'](
    { agent, taskId, error: reason },
    lasting ? 'Gave up a stream; the task is polled' : 'A stream broke',
  );
  const notice = newArrival(agent, 'inbox', { kind: 'stream-down', taskId, reason, lasting });
  return intake.submit({
    ...notice,
    gap: gapOf(fault, fault instanceof NoRoomError ? 0 : settings.maxBodyBytes),
  });
}

/** Reads the rest of a send's streamed answer, up to the next question or the end. If it breaks, polls take over. */
export async function followAnswer(
  runtime: Runtime,
  answer: Pick<Stream, 'agent' | 'taskId' | 'updates'> & { first: Update; isNewTask: boolean },
  onUpdate: () => void,
): Promise<void> {
  const { first, isNewTask } = answer;
  if (isTerminal(stateOf(first))) return;
  const offsets = new Offsets(isNewTask);
  offsets.place(first);
  const reading = { hadNews: false, isAtStop: isWaiting(stateOf(first)) };
  const isLast = (update: Update): boolean => {
    onUpdate();
    // The reply will have a stream of its own. After auth-required, this one may go on by itself.
    return stateOf(update) === 'input-required';
  };
  const fault = await pass(runtime, { ...answer, offsets, isLast }, reading).catch((error: unknown) => error);
  if (!reading.isAtStop) await reportBreak(runtime, answer, fault, true);
}

/** Takes one task's stream to intake, and opens it again when it breaks, until the task no longer wants one. */
async function followStream(runtime: Runtime, subject: string, signal: AbortSignal): Promise<void> {
  const { store } = runtime;
  const { clock } = store.db;
  const { agent: name, taskId } = taskOf(subject);
  let fruitless = 0;
  for (; !signal.aborted; await clock.sleep(backoff(fruitless, TIMINGS.streams.reopen), signal)) {
    const [head, agent] = await Promise.all([store.subjects.head(subject), store.agents.cached(name)]);
    if (signal.aborted || !agent || head?.task?.streamAt === undefined) return;
    const access = await accessOf(runtime, subject, head);
    const heldMs = await store.breakers.heldMs(name, credentialsId(access));
    if (heldMs > 0) {
      await clock.sleep(heldMs, signal);
      continue;
    }

    const openedAt = clock.now();
    const reading: Reading = { hadNews: false, isAtStop: false };
    const read = async (): Promise<void> => {
      const client = await AgentClient.open(runtime, agent, { signal, taskId, access });
      const updates = client.subscribe(taskId, { onlyIfSafe: agent.updates !== 'stream' });
      const stream = { agent: name, taskId, updates, offsets: new Offsets(), start: fetchStart(head) };
      await pass(runtime, stream, reading);
    };
    const fault = await read().catch((error: unknown) => error);
    // The record may not show the end yet. If it never does, the stream is taken up again once the lease has run out.
    if (signal.aborted || reading.hasEnded) return;
    fruitless = reading.hadNews || clock.now() - openedAt > TIMINGS.streams.healthyMs ? 0 : fruitless + 1;
    const lasting = cannotWork(fault) || fruitless >= MAX_FRUITLESS;
    if (reading.isAtStop && !lasting) continue;

    await reportBreak(runtime, { agent: name, taskId }, fault, lasting);
    if (lasting) return;
  }
}

/** Holds tasks' streams, up to this process's cap. Tasks that nobody holds are polled. */
export function streams(runtime: Runtime): DueWork {
  const { store, settings, metrics } = runtime;
  return {
    name: 'streams',
    failure: 'Cannot hold streams; trying again',
    sets: store.db.partitions.map((slot) => ({ slot, key: slot.streams() })),
    concurrency: settings.maxStreams,
    // A restart must not open thousands at once.
    perSecond: 200,
    isLasting: true,
    run: async (subject, { signal }) => {
      metrics.openStreams.inc();
      await followStream(runtime, subject, signal).finally(() => metrics.openStreams.dec());
      // A worker that stops lets another take over at once.
      return signal.aborted ? store.db.now() : undefined;
    },
  };
}
