// Copies the linked files of a task's result. `src/tasks/link-rules.ts` says when, and takes the outcome.
import pMap from 'p-map';
import { accessOf } from '../agents/credentials.js';
import { AgentClient } from '../client/client.js';
import { addressOf } from '../config/agent.js';
import { NoRoomError } from '../intake/headroom.js';
import { isTerminal } from '../protocol/model.js';
import { filesOf } from '../tasks/result.js';
import { isPassing } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import type { InboxError } from '../support/errors.js';
import { Spool } from '../support/spool.js';
import { messageOf } from '../support/text.js';
import { newArrival, taskNotice, taskOf, type Arrival } from '../tasks/arrival.js';
import type { Copies, LinkCopy } from '../tasks/copies.js';
import { fetchStart, type Head } from '../tasks/head.js';
import { isListed, linkId, placeId } from '../tasks/link-rules.js';
import type { TaskRecord } from '../tasks/records.js';
import { toTaskRecord } from '../tasks/views.js';
import { download, LinkError, type Link } from './download.js';

/** A link that hangs holds its place for a while, so there are many places. */
const TASKS_AT_ONCE = 200;
const LINKS_AT_ONCE = 4;

/** One run, for one task. */
interface Run extends Omit<Link, 'url' | 'etag'> {
  subject: string;
  hasEnded: boolean;
}

interface Outcome {
  copies: Copies;
  errors: InboxError[];
}

async function copyOne(runtime: Runtime, run: Run, url: string, earlier?: LinkCopy): Promise<LinkCopy> {
  if (earlier && !(earlier.isEarly && run.hasEnded)) return earlier;
  const spool = new Spool();
  try {
    const got = await download(runtime, { ...run, url, etag: earlier?.etag }, spool).catch(
      // If the link has expired since, the early copy is all that it ever gave.
      (error: LinkError) => (earlier && error.isRefusal ? undefined : Promise.reject(error)),
    );
    if (!got) return { ...(earlier as LinkCopy), isEarly: undefined };
    const { file, mediaType, etag } = got;
    await runtime.intake.files.keep(run.subject, file);
    const copy = { size: file.size, sha256: file.sha256, mediaType, place: placeId(url) };
    return run.hasEnded ? copy : { ...copy, isEarly: true, etag };
  } finally {
    spool.release();
  }
}

async function copyAll(
  runtime: Runtime,
  run: Run,
  task: Parameters<typeof filesOf>[0],
  known: Copies = {},
): Promise<Outcome> {
  const urls = filesOf(task).flatMap(([part]) => part?.url ?? []);
  const { copies, errors }: Outcome = { copies: {}, errors: [] };
  const copy = async (url: string): Promise<void> => {
    const id = linkId(url);
    // A copy outlasts a change of the list.
    if (known[id]) copies[id] = known[id];
    if (!isListed(url, run.agent.fileOrigins)) return;
    try {
      copies[id] = await copyOne(runtime, run, url, known[id]);
    } catch (error) {
      if (!(error instanceof LinkError || error instanceof NoRoomError)) throw error;
      errors.push(error);
    }
  };
  await pMap(new Set(urls), copy, { concurrency: LINKS_AT_ONCE });
  return { copies, errors };
}

/** Asks the agent for the task again, and copies from the links in its answer. Undefined if that gains nothing. */
async function copyFromNewLinks(
  runtime: Runtime,
  run: Run,
  { head, task, first }: { head: Head; task: TaskRecord; first: Outcome },
): Promise<Arrival | undefined> {
  const { agent, taskId, access } = run;
  const signal = AbortSignal.any([run.signal, AbortSignal.timeout(runtime.settings.agentTimeoutMs)]);
  const snapshot = await AgentClient.open(runtime, agent, { taskId, access, signal })
    .then((client) => client.getTask(taskId))
    // The link's own failure is what gets reported.
    .catch((error: unknown) => (isPassing(error) ? Promise.reject(error) : undefined));
  if (snapshot?.state !== task.state) return undefined;
  // Apply would quarantine it, and the outcome with it.
  if ((snapshot.contextId ?? task.contextId) !== (task.contextId ?? snapshot.contextId)) return undefined;
  const { copies } = await copyAll(runtime, run, { ...task, ...snapshot }, first.copies);
  if (Object.keys(copies).every((id) => first.copies[id])) return undefined;
  return {
    ...newArrival(agent.name, 'poll', snapshot),
    ...fetchStart(head),
    isSync: true,
    copied: { causeId: '', copies: { ...first.copies, ...copies }, hasNewLinks: true },
  };
}

/** Resolves to the arrival that tells the task of the outcome. */
async function copyLinks(
  runtime: Runtime,
  subject: string,
  head: Head,
  task: TaskRecord,
  signal: AbortSignal,
): Promise<Arrival> {
  const { copying, copies: known = {} } = head.task ?? {};
  const { agent: name, taskId } = taskOf(subject);
  const report = ({ copies, errors: [error] }: Outcome): Arrival => {
    const failure = error && { code: error.code, message: error.message };
    if (failure && !signal.aborted)
      runtime.log.warn({ agent: name, taskId, error: failure.message }, 'Could not copy a linked file');
    return { ...taskNotice(subject, 'tick'), copied: { causeId: copying?.causeId ?? '', copies, failure } };
  };
  try {
    const agent = await runtime.store.agents.get(name);
    if (!agent) return report({ copies: known, errors: [] });
    const access = await accessOf(runtime, subject, head);
    const run = { subject, agent, taskId, access, signal, hasEnded: isTerminal(task.state) };
    const first = await copyAll(runtime, run, task, known);
    const hasExpired = first.errors.some((error) => error instanceof LinkError && error.isRefusal);
    const mayFetch = hasExpired && run.hasEnded && !copying?.hasNewLinks && addressOf(agent) !== undefined;
    const renewed = mayFetch ? await copyFromNewLinks(runtime, run, { head, task, first }) : undefined;
    return renewed ?? report(first);
  } catch (error) {
    if (isPassing(error)) throw error;
    // The terminal event must not wait for a fault that will only come again.
    return report({ copies: known, errors: [new LinkError(messageOf(error))] });
  }
}

export function linkCopying(runtime: Runtime): DueWork {
  const { store, intake } = runtime;
  return {
    name: 'copy-files',
    failure: 'Cannot copy linked files; trying again',
    sets: store.db.partitions.map((slot) => ({ slot, key: slot.copying() })),
    concurrency: TASKS_AT_ONCE,
    async run(subject, { signal }) {
      const stored = await store.subjects.readTask(subject, true);
      const { head } = stored;
      const task = head?.task?.copying && toTaskRecord(head, stored);
      if (!head || !task) return Infinity;
      const outcome = await copyLinks(runtime, subject, head, task, signal);
      // A worker that stops lets another take over at once.
      if (signal.aborted) return store.db.now();
      // Applying the outcome sets the next time.
      return intake.submit(outcome);
    },
  };
}
