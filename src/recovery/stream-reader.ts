import { accessOf } from '../agents/credentials.js';
import { AgentClient } from '../client/client.js';
import { cannotWork } from '../client/errors.js';
import { isTerminal, isWaiting, type Update } from '../protocol/model.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { sleep } from '../support/async.js';
import { messageOf } from '../support/text.js';
import { newArrival, taskOf, type CallStart } from '../tasks/arrival.js';
import { lengthOf } from '../tasks/following-rules.js';
import { fetchStart, type Head } from '../tasks/head.js';

const FIRST_PAUSE_MS = 500;
/** After this many openings in a row that brought nothing, the task is left to polls. */
const MAX_FRUITLESS = 5;
/** A stream that stayed open this long was a good one, even if it had nothing to say. */
const HEALTHY_MS = 30_000;
const ROOM_WAIT_MS = 5000;

/** Knows where in its artifact each chunk of one stream belongs. */
class Offsets {
  readonly #lengths = new Map<string, number>();
  #hasSnapshot = false;

  /** Notes an update. For a chunk, returns its offset if the stream has shown all that came before it. */
  place(update: Update): number | undefined {
    if (update.kind === 'snapshot') {
      this.#hasSnapshot = true;
      for (const { artifactId, parts } of update.artifacts) this.#lengths.set(artifactId, lengthOf(parts));
    }
    if (update.kind !== 'artifact') return undefined;
    const { artifactId, parts } = update.artifact;
    const offset = update.append ? (this.#lengths.get(artifactId) ?? (this.#hasSnapshot ? 0 : undefined)) : 0;
    if (offset !== undefined) this.#lengths.set(artifactId, offset + lengthOf(parts));
    return offset;
  }
}

interface Reading {
  /** It said more than its opening snapshot. */
  hadNews: boolean;
  /** It has told of a question or of the end, so it is right to close. */
  isAtStop: boolean;
}

async function readOnce(
  runtime: Runtime,
  agent: StoredAgent,
  subject: string,
  head: Head,
  signal: AbortSignal,
  reading: Reading,
): Promise<void> {
  const { taskId } = taskOf(subject);
  const client = await AgentClient.open(runtime, agent, {
    signal,
    taskId,
    access: await accessOf(runtime, subject, head),
  });
  const offsets = new Offsets();
  let start: CallStart | undefined = fetchStart(head);
  for await (const update of client.subscribe(taskId)) {
    // Some agents share one stream between the tasks of a context.
    if ((update.taskId ?? taskId) !== taskId) continue;
    const opening = update.kind === 'snapshot' ? start : undefined;
    const arrival = {
      ...newArrival(agent.name, 'stream', { ...update, taskId }),
      ...opening,
      offset: offsets.place(update),
    };
    await runtime.intake.submit(arrival, { waitMs: ROOM_WAIT_MS });
    start = undefined;
    reading.hadNews ||= !opening;
    if (!('state' in update)) continue;
    reading.isAtStop = isWaiting(update.state) || isTerminal(update.state);
    if (isTerminal(update.state)) return;
  }
}

/** Takes one task's stream to intake, and opens it again when it breaks, until the task no longer wants one. */
export async function followStream(runtime: Runtime, subject: string, signal: AbortSignal): Promise<void> {
  const { store, intake, log, metrics } = runtime;
  const { agent: name, taskId } = taskOf(subject);
  for (let fruitless = 0; !signal.aborted; await sleep(FIRST_PAUSE_MS * 2 ** fruitless, signal)) {
    await sleep(await store.agents.heldMs(name), signal);
    const [head, agent] = await Promise.all([store.subjects.head(subject), store.agents.cached(name)]);
    if (signal.aborted || !agent || head?.task?.streamAt === undefined) return;

    const openedAt = performance.now();
    const reading = { hadNews: false, isAtStop: false };
    const fault = await readOnce(runtime, agent, subject, head, signal, reading).catch(
      (error: unknown) => error,
    );
    if (signal.aborted) return;
    fruitless = reading.hadNews || performance.now() - openedAt > HEALTHY_MS ? 0 : fruitless + 1;
    const lasting = cannotWork(fault) || fruitless >= MAX_FRUITLESS;
    if (reading.isAtStop && !lasting) continue;

    const reason = fault === undefined ? 'The agent closed it' : messageOf(fault);
    metrics.streamBreaks.inc({ agent: name });
    log[lasting ? 'info' : 'debug'](
      { agent: name, taskId, error: reason },
      lasting ? 'Gave up a stream; the task is polled' : 'A stream broke',
    );
    await intake.submit(newArrival(name, 'inbox', { kind: 'stream-down', taskId, reason, lasting }));
    if (lasting) return;
  }
}
