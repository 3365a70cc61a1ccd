import { until } from '../../test/support/until.js';
import { audit } from './audit.js';
import { injectFaults, planFaults } from './faults.js';
import { startFleet } from './fleet.js';
import { problemsIn } from './ledger.js';
import { watchWork } from './recovery.js';
import { startSenders } from './senders.js';

/** Paces the pushes, so that a fast machine does not finish them before the faults. */
const SECONDS_PER_KILL = 2.5;
/** Shorter than a long freeze, so that some pushes are given up and then stored after their successors. */
const PATIENCE_MS = 2500;

/** Sends at least `pushes` acknowledged pushes through `kills` kills and the other faults. */
export async function runKills({ seed, pushes, kills, appendfsync = 'always', log = () => {} }) {
  const fleet = await startFleet({ each: 2, appendfsync });
  const work = await watchWork(fleet);
  const perSecond = pushes / (kills * SECONDS_PER_KILL);
  const senders = await startSenders(fleet, { seed, count: 64, perSecond, patienceMs: PATIENCE_MS });

  const plan = planFaults({ seed, kills, pushes });
  const { done, outlasted, recoveries } = await injectFaults(plan, { fleet, senders, work, log });
  await senders.reach(pushes);
  await senders.finish();

  // If it never drains, the ledger says what is missing.
  const drained = await until(work.isIdle, 180_000).catch(() => false);
  await fleet.stop();
  const verdict = await audit(fleet, senders, outlasted);
  const problems = [...problemsIn(verdict), ...fleet.crashes, ...(drained ? [] : ['The work never drained'])];
  return { ...verdict, problems, answers: senders.answers, faults: done, recoveries };
}
