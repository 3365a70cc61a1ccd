import { all } from '../../test/support/inbox.js';
import { until } from '../../test/support/until.js';
import { audit } from './audit.js';
import { injectFaults, planFaults } from './faults.js';
import { startFleet } from './fleet.js';
import { problemsIn } from './ledger.js';
import { LIVE_AGENT, startLiveAgent } from './live-agent.js';
import { startPressure } from './pressure.js';
import { watchWork } from './recovery.js';
import { replayHalfway } from './replay.js';
import { startSenders } from './senders.js';
import { startStreamingAgent, STREAMING_AGENT } from './streaming-agent.js';

/** Paces the pushes, so that a fast machine does not finish them before the faults. */
const SECONDS_PER_KILL = 2.5;
/** Shorter than a long freeze, so that some pushes are given up and then stored after their successors. */
const PATIENCE_MS = 2500;

/** Sends at least `pushes` acknowledged pushes through `kills` kills and the other faults, near maxmemory. */
export async function runKills({ seed, pushes, kills, appendfsync = 'always', log = () => {} }) {
  const fleet = await startFleet({ each: 2, appendfsync });
  const work = await watchWork(fleet);
  const perSecond = pushes / (kills * SECONDS_PER_KILL);
  const senders = await startSenders(fleet, { seed, count: 64, perSecond, patienceMs: PATIENCE_MS });

  const live = await startLiveAgent(fleet, { seed, count: 6 });
  const streaming = await startStreamingAgent(fleet, { seed });
  const stopPressure = await startPressure(fleet, await fleet.addWebhook(LIVE_AGENT));

  const plan = planFaults({ seed, kills, pushes });
  const [{ done, outlasted, recoveries }, replay] = await Promise.all([
    injectFaults(plan, { fleet, senders, work, log }),
    replayHalfway(fleet, senders, pushes),
  ]);
  await senders.reach(pushes);
  await stopPressure();
  await Promise.all([senders.finish(), live.finish(), streaming.finish()]);

  // If it never drains, the ledger says what is missing.
  const isConfirmed = async (agent) =>
    (await all((cursor) => fleet.inbox.tasks.list({ agent, content: false, cursor }))).every(
      ({ confirmed }) => confirmed,
    );
  const isDrained = async () => {
    const { requests } = await fleet.inbox.counts({ agent: STREAMING_AGENT });
    if (requests.queued + requests.pending > 0 || !(await replay.isOver())) return false;
    return (await isConfirmed(LIVE_AGENT)) && (await isConfirmed(STREAMING_AGENT)) && work.isIdle();
  };
  const drained = await until(isDrained, 180_000).catch(() => false);
  const quarantined = (await fleet.inbox.agents.get(LIVE_AGENT)).stats.pushes.quarantined;
  // Each ended task has one object. The kills have left no other, but for those that late pushes replaced.
  const isArchived = async () => {
    const { tasks } = await fleet.inbox.counts();
    const { packedBytes } = (await fleet.inbox.overview()).storage;
    const { client } = fleet.redis;
    let replaced = 0;
    for (const key of await client.keys('*}:objects'))
      replaced += await client.zcount(key, Date.now() + 86_400_000, '(+inf');
    return packedBytes === 0 && fleet.archive.objects().length === tasks.completed + replaced;
  };
  const archived = await until(isArchived, 120_000).catch(() => false);
  await fleet.stop();
  const verdict = await audit(fleet, senders, { outlasted, live, streaming, replay });
  const problems = [...problemsIn(verdict), ...fleet.crashes, ...(drained ? [] : ['The work never drained'])];
  if (!archived) problems.push('The archive does not hold one object for each ended task');
  if (quarantined > 0) problems.push(`${quarantined} pushes were quarantined`);
  return { ...verdict, problems, answers: senders.answers, faults: done, recoveries };
}
