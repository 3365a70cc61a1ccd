import { until } from '../../test/support/until.js';
import { audit } from './audit.js';
import { injectFaults, planFaults } from './faults.js';
import { startFleet } from './fleet.js';
import { problemsIn } from './ledger.js';
import { watchWork } from './recovery.js';
import { startSenders } from './senders.js';

const MS_PER_KILL = 3000;

/** Sends at least `pushes` acknowledged pushes through `kills` kills and the other faults. */
export async function runKills({ seed, pushes, kills, appendfsync = 'always', log = () => {} }) {
  const fleet = await startFleet({ each: 2, appendfsync });
  const work = await watchWork(fleet);
  const durationMs = kills * MS_PER_KILL;
  // Outages take their share of the time, so the rate is above the mean that is needed.
  const senders = await startSenders(fleet, { seed, perSecond: (1.25 * pushes) / (durationMs / 1000) });

  const plan = planFaults({ seed, kills, durationMs });
  const { done, outlasted, recoveries } = await injectFaults(plan, { fleet, senders, work, log });
  while (senders.acknowledged() < pushes) {
    const soFar = senders.acknowledged();
    await until(() => senders.acknowledged() > soFar);
  }
  await senders.finish();

  // If it never drains, the ledger says what is missing.
  const drained = await until(work.isIdle, 180_000).catch(() => false);
  await fleet.stop();
  const verdict = await audit(fleet, senders, outlasted);
  const problems = [...problemsIn(verdict), ...fleet.crashes, ...(drained ? [] : ['The work never drained'])];
  return { ...verdict, problems, answers: senders.answers, faults: done, recoveries };
}
