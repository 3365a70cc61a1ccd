import { all } from '../../test/support/inbox.js';
import { until } from '../../test/support/until.js';
import { audit } from './audit.js';
import { injectFaults, planFaults } from './faults.js';
import { startFleet } from './fleet.js';
import { problemsIn } from './ledger.js';
import { LIVE_AGENT, startLiveAgent } from './live-agent.js';
import { startPressure } from './pressure.js';
import { watchWork } from './recovery.js';
import { startSenders } from './senders.js';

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
  const stopPressure = await startPressure(fleet, await fleet.addWebhook(LIVE_AGENT));

  const plan = planFaults({ seed, kills, pushes });
  const { done, outlasted, recoveries } = await injectFaults(plan, { fleet, senders, work, log });
  await senders.reach(pushes);
  await stopPressure();
  await Promise.all([senders.finish(), live.finish()]);

  // If it never drains, the ledger says what is missing.
  const isConfirmed = async () =>
    (await all((cursor) => fleet.inbox.tasks.list({ agent: LIVE_AGENT, content: false, cursor }))).every(
      ({ confirmed }) => confirmed,
    );
  const drained = await until(async () => (await isConfirmed()) && work.isIdle(), 180_000).catch(() => false);
  const quarantined = (await fleet.inbox.agents.get(LIVE_AGENT)).stats.pushes.quarantined;
  // Each ended task has one object, and the kills have left no other.
  const isArchived = async () => {
    const { tasks } = await fleet.inbox.counts();
    const { packedBytes } = (await fleet.inbox.overview()).storage;
    return packedBytes === 0 && fleet.archive.objects().length === tasks.completed;
  };
  const archived = await until(isArchived, 120_000).catch(() => false);
  await fleet.stop();
  const verdict = await audit(fleet, senders, outlasted, live);
  const problems = [...problemsIn(verdict), ...fleet.crashes, ...(drained ? [] : ['The work never drained'])];
  if (!archived) problems.push('The archive does not hold one object for each ended task');
  if (quarantined > 0) problems.push(`${quarantined} pushes were quarantined`);
  return { ...verdict, problems, answers: senders.answers, faults: done, recoveries };
}
