import pTimeout from 'p-timeout';
import { all } from '../../test/support/inbox.js';
import { until } from '../../test/support/until.js';
import { archiveProblems } from './archive.js';
import { audit } from './audit.js';
import { startCustomers } from './customers.js';
import { keepEvidence, type Evidence } from './evidence.js';
import { injectFaults, planFaults } from './faults.js';
import { startFleet, type Fleet } from './fleet.js';
import { problemsIn } from './ledger.js';
import { LIVE_AGENT, startLiveAgent } from './live-agent.js';
import { resendLostMembers } from './order-audit.js';
import { startPressure } from './pressure.js';
import { watchWork } from './recovery.js';
import { replayHalfway } from './replay.js';
import { AGENT, startSenders } from './senders.js';
import { startStreamingAgent, STREAMING_AGENT } from './streaming-agent.js';
import { startVendor, VENDOR } from './vendor.js';

/** Paces the pushes, so that a fast machine does not finish them before the faults. */
const SECONDS_PER_KILL = 2.2;
/** Shorter than a long freeze, so that some pushes are given up and then stored after their successors. */
const PATIENCE_MS = 2500;

export interface KillsOptions {
  seed: number;
  pushes: number;
  kills: number;
  failovers?: number;
  appendfsync?: string;
  /** The longest that a kill or a failover may hold work up. */
  recoveryLimitMs?: number;
  log?: (line: string) => void;
}

/** Several times what a run takes. It only turns a hang into a failure. */
const limitMsFor = ({ pushes, kills, failovers }: Required<KillsOptions>): number =>
  480_000 + 10 * pushes + 5000 * kills + 30_000 * failovers;

async function isWhole({ inbox }: Fleet, agent: string): Promise<boolean> {
  const { requests, tasks } = await inbox.counts({ agent });
  if (requests.queued + requests.pending + tasks.open > 0) return false;
  const records = await all((cursor?: string) => inbox.tasks.list({ agent, content: false, cursor }));
  return records.every(({ confirmed, missing }) => confirmed && !missing);
}

async function play(fleet: Fleet, options: Required<KillsOptions>, truths: Evidence['truths']) {
  const { seed, pushes, kills, recoveryLimitMs, log } = options;
  const work = await watchWork(fleet);
  const live = await startLiveAgent(fleet, { seed, count: 6 });
  const streaming = await startStreamingAgent(fleet, { seed });
  const vendor = await startVendor(fleet, { seed });
  const customers = startCustomers(fleet, vendor, { seed });
  const perSecond = pushes / (kills * SECONDS_PER_KILL);
  const senders = await startSenders(fleet, {
    seed,
    count: 64,
    perSecond,
    patienceMs: PATIENCE_MS,
    catchesUp: true,
  });
  const stopPressure = await startPressure(fleet, await fleet.addWebhook(LIVE_AGENT));
  Object.assign(truths, {
    [AGENT]: senders.sent,
    [LIVE_AGENT]: live.tasks,
    [STREAMING_AGENT]: streaming.tasks,
    [VENDOR]: vendor.tasks,
  });

  const [{ done, outlasted, failovers, recoveries }, replay] = await Promise.all([
    injectFaults(planFaults(options), { fleet, senders, work, log }),
    replayHalfway(fleet, senders, pushes),
  ]);
  await senders.reach(pushes);
  await stopPressure();
  await Promise.all([senders, live, streaming, customers].map((each) => each.finish()));

  log(`waiting for the work to drain (${senders.acknowledged()} acknowledged)`);
  async function isDrained(): Promise<boolean> {
    if (!(await resendLostMembers(fleet, vendor)) || !(await replay.isOver())) return false;
    for (const agent of [VENDOR, STREAMING_AGENT, LIVE_AGENT])
      if (!(await isWhole(fleet, agent))) return false;
    return work.isIdle();
  }
  // If it never drains, the ledger says what is missing.
  const problems: string[] = await until(isDrained, 180_000 + pushes).then(
    () => [],
    () => ['The work never drained'],
  );
  await customers.checkAll();
  const { quarantined } = (await fleet.inbox.agents.get(LIVE_AGENT)).stats.pushes;
  if (quarantined > 0) problems.push(`${quarantined} pushes were quarantined`);

  log('waiting for the archive');
  let ofArchive = ['The archive could not be checked'];
  await until(
    async () => (ofArchive = await archiveProblems(fleet, failovers)).length === 0,
    120_000 + pushes,
  ).catch(() => {});
  await fleet.stop();

  log('reading every task');
  const verdict = await audit(fleet, senders, {
    outlasted,
    failovers,
    live,
    streaming,
    vendor,
    customers,
    replay,
  });
  const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;
  for (const { kind, killedAt, ms } of recoveries)
    if (ms > recoveryLimitMs)
      problems.push(`The ${kind} at ${seconds(killedAt)} held work for ${seconds(ms)}`);
  return {
    ...verdict,
    problems: [...problemsIn(verdict), ...fleet.crashes, ...fleet.mistakes(), ...problems, ...ofArchive],
    answers: senders.answers,
    faults: done,
    recoveries,
  };
}

/** Sends at least `pushes` acknowledged pushes through `kills` kills, the failovers and other faults, near maxmemory. */
export async function runKills(given: KillsOptions): ReturnType<typeof play> {
  const evidence: Evidence = { problems: [], timeline: [], truths: {} };
  const log = (line: string): void => {
    evidence.timeline.push(`${new Date().toISOString()} ${Date.now()} ${line}`);
    given.log?.(line);
  };
  const options = { failovers: 0, appendfsync: 'always', recoveryLimitMs: Infinity, ...given, log };
  const fleet = await startFleet({
    each: 2,
    appendfsync: options.appendfsync,
    hasSentinels: options.failovers > 0,
  });
  try {
    const result = await pTimeout(play(fleet, options, evidence.truths), {
      milliseconds: limitMsFor(options),
    });
    evidence.problems = result.problems;
    return result;
  } catch (error) {
    evidence.problems = [String((error as Error).stack), ...fleet.crashes];
    throw error;
  } finally {
    if (evidence.problems.length > 0)
      console.log(
        `The logs, the handlers' notes and the data are kept in ${await keepEvidence(fleet, evidence)}`,
      );
  }
}
