import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '../../test/support/http.js';
import { status } from '../../test/support/pushes.js';
import { until } from '../../test/support/until.js';
import { audit } from './audit.js';
import { startFleet } from './fleet.js';
import { problemsIn } from './ledger.js';
import { watchMemory } from './memory.js';
import { startNuisances } from './nuisances.js';
import { statusOf } from './request.js';
import { AGENT, startSenders } from './senders.js';

export const CAP_MB = 512;
/** What Node chooses by itself in a container of that size. */
const HEAP_MB = CAP_MB / 2;
const HANGING_TASKS = 20;
const LIMIT_MS = 180_000;

/** Ends some tasks of a new agent, and resolves to their ids. */
async function endTasks(fleet, agent, config?) {
  const { path, headers } = await fleet.addAgent(agent, config);
  const taskIds = Array.from({ length: HANGING_TASKS }, (_, index) => `${agent}-${index}`);
  for (const taskId of taskIds) {
    const body = JSON.stringify(status(taskId, 'completed'));
    await until(async () => (await statusOf(fleet.ingestUrls()[0] + path, headers, body, 5000)) === 202);
  }
  return taskIds;
}

/** Keeps up every nuisance for `seconds`, and until real tasks have gone all the way through them. */
export async function runOverload({ seed, seconds, log = () => {}, ...amounts }) {
  const env = { NODE_OPTIONS: `--max-old-space-size=${HEAP_MB}` };
  const fleet = await startFleet({ each: 1, appendfsync: 'everysec', env });
  const peaks = watchMemory(fleet.members);
  const problems = [];
  const reach = async (goal, look) => {
    const lookTwiceASecond = async () => fleet.crashes.length > 0 || look() || sleep(500, false);
    await until(lookTwiceASecond, LIMIT_MS).catch(() => {});
    if (look()) log(goal);
    else problems.push(`Never came true: ${goal}`);
  };
  const haveEnded = (taskIds, wanted = 'done') => {
    const ends = fleet.calls().filter(({ step, type }) => step === wanted && type === 'task.completed');
    const ended = new Set(ends.map(({ taskId }) => taskId));
    return taskIds.every((taskId) => ended.has(taskId));
  };

  const stuck = await endTasks(fleet, 'stuck');
  const mute = await endTasks(fleet, 'mute', { url: (await serve(() => {})).url });
  await reach('handlers hang', () => haveEnded(stuck, 'begun'));
  const nuisances = await startNuisances(fleet, amounts);
  const senders = await startSenders(fleet, { seed, count: 4, perSecond: 100, patienceMs: 30_000 });
  const firstTasks = [...senders.sent.keys()];

  await sleep(seconds * 1000);
  await reach('real tasks reach their handler meanwhile', () => haveEnded(firstTasks));
  await reach("the hanging agent's tasks end without it", () => haveEnded(mute));
  await reach('large bodies are taken', nuisances.hasSentLarge);
  await nuisances.stop();
  if (fleet.crashes.length === 0) await senders.finish();
  await reach('every task reaches its handler', () =>
    haveEnded([...senders.sent.keys(), ...nuisances.accepted]),
  );
  // A chunk that got no 202 may have been stored after its task's end.
  const isOwed = async (taskId) =>
    (await fleet.inbox.tasks.deliveries({ agent: AGENT, taskId })).items.some(
      (at) => at.doneSeq < at.lastSeq,
    );
  if (problems.length === 0)
    for (const taskId of senders.sent.keys()) await until(async () => !(await isOwed(taskId)));

  const peakMb = peaks();
  for (const [kind, mb] of Object.entries(peakMb))
    if (mb > CAP_MB) problems.push(`${kind} took ${mb} MB, over its cap of ${CAP_MB}`);
  const verdict = await audit(fleet, senders);
  return {
    ...verdict,
    problems: [...fleet.crashes, ...problems, ...problemsIn(verdict)],
    answers: { 'real push': senders.answers, ...nuisances.answers },
    peakMb,
  };
}
