import { setTimeout as sleep } from 'node:timers/promises';
import { TIMINGS } from '../../src/scheduling/timings.js';
import { cleanUp, defer } from '../../test/support/cleanup.js';
import { until } from '../../test/support/until.js';
import { KINDS } from './fleet.js';
import type { Span } from './ledger.js';
import { seeded } from './random.js';
import { tally } from './request.js';

/** Longer than a job's lock, a lease and the patience of a connection to Redis. */
export const LONG_FREEZE_MS = TIMINGS.runner.leaseMs + 2000;
/** A replica that is new or back is not waited for until each process has counted it, and tried it once. */
const ADMISSION_MS = 2 * TIMINGS.redis.replicasFreshMs + 1000;
/** How far a replica may be behind without holding writes up, and how long a process may take to hear of the change. */
const FAILOVER_MARGIN_MS = 1000;
const SHORT_FAULT_MS = 1500;

/** Each kind of process has a timeline of its own, so faults of different kinds overlap. */
export function planFaults({ seed, kills, failovers, pushes }) {
  const ofRedis = Math.ceil(kills / 10);
  const freezes = Math.ceil(kills / 25);
  return [...KINDS, 'redis'].map((kind, index) => {
    const random = seeded(seed, kind);
    const counts = {
      kill: kind === 'redis' ? ofRedis : Math.floor((kills - ofRedis + index) / KINDS.length),
      freeze: freezes,
      // With Redis frozen nothing can be tried, which a short run has no time for.
      'long freeze': kind === 'redis' ? Math.floor(kills / 50) : freezes,
      'script flush': kind === 'redis' ? 2 * freezes : 0,
      'rolling restart': kind === 'redis' ? 0 : 1,
      'planned failover': kind === 'redis' ? Math.floor(failovers / 2) : 0,
      'unplanned failover': kind === 'redis' ? Math.ceil(failovers / 2) : 0,
    };
    const names = Object.entries(counts).flatMap(([name, count]) => Array(count).fill(name));
    const steps = random.shuffle(names).map((name, place) => ({
      name,
      afterPushes: ((place + random.between(0.1, 0.9)) * pushes) / names.length,
      victim: random.pick([0, 1]),
      lastsMs: name === 'long freeze' ? LONG_FREEZE_MS : random.between(100, SHORT_FAULT_MS),
    }));
    return { kind, steps };
  });
}

export async function injectFaults(plan, { fleet, senders, work, log }) {
  const done = {};
  const recoveries = [];
  const outlasted = [];
  const outages = [];
  const failovers: Span[] = [];

  /** Nothing can move while another fault has Redis away, so that time does not count. */
  async function timeRecovery(kind, killedAt, step) {
    await work.moves(kind === 'failover' ? 'redis' : kind);
    if (kind !== 'worker' && kind !== 'subscriber')
      await until(() => senders.lastAcknowledgedSentAt > killedAt);
    const now = performance.now();
    const overlaps = outages
      .filter((outage) => outage.step !== step)
      .map(({ from, to = now }) => Math.max(0, to - Math.max(from, killedAt)));
    return { kind, killedAt, ms: overlaps.reduce((rest, ms) => rest - ms, now - killedAt) };
  }

  function noteRecovery(kind: string, killedAt: number, step: object): void {
    recoveries.push(timeRecovery(kind, killedAt, step).catch(() => ({ kind, killedAt, ms: Infinity })));
  }

  async function withoutRedis(step: object, fault: () => Promise<unknown>): Promise<void> {
    const outage: { step: object; from: number; to?: number } = { step, from: performance.now() };
    outages.push(outage);
    await fault();
    outage.to = performance.now();
  }

  /** The promise does not cover a replica that the inbox goes on without, so this begins with one that is in step. */
  async function failOver(how: 'planned' | 'unplanned', step: object): Promise<void> {
    const { redis } = fleet;
    await redis.mend();
    await sleep(ADMISSION_MS);
    log(`the ${how} failover begins`);
    const from = Date.now() - FAILOVER_MARGIN_MS;
    await withoutRedis(step, () => redis.fail(how));
    failovers.push({ from, to: Date.now() + SHORT_FAULT_MS + FAILOVER_MARGIN_MS });
    log('the sentinels name the new primary');
    // How long the sentinels take is their own affair.
    noteRecovery('failover', performance.now(), step);
    // After a planned one, the old primary goes on taking writes until the sentinels make it a replica.
    if (how === 'unplanned') await redis.mend();
  }

  async function freeze(target, { lastsMs }) {
    target.signal('SIGSTOP');
    await sleep(lastsMs);
    target.signal('SIGCONT');
  }

  const faultsOf = (kind) => {
    const { redis } = fleet;
    const member = ({ victim }) => fleet.of(kind)[victim];
    const target = (step) => (kind === 'redis' ? redis : member(step).process);
    return {
      async kill(step) {
        const killedAt = performance.now();
        await (kind === 'redis' ? redis.kill() : member(step).stop('SIGKILL'));
        noteRecovery(kind, killedAt, step);
        await sleep(step.lastsMs);
        await (kind === 'redis' ? redis : member(step)).start();
      },
      freeze: (step) => freeze(target(step), step),
      'long freeze'(step) {
        if (kind !== 'redis' && member(step).hasHandlers) outlasted.push(target(step).pid);
        return freeze(target(step), step);
      },
      'script flush': () => redis.client.script('FLUSH'),
      'planned failover': (step) => failOver('planned', step),
      'unplanned failover': (step) => failOver('unplanned', step),
      async 'rolling restart'() {
        for (const each of fleet.of(kind)) {
          await each.stop('SIGTERM');
          await each.start();
        }
      },
    };
  };

  const ending = new AbortController();
  const underWay = new Set();
  const total = plan.flatMap(({ steps }) => steps).length;
  // A fault may start a process, so the clean-up of a run that is cut short waits for it, and comes round again.
  // One that waits for a server which Ctrl-C has ended too would wait for minutes.
  defer(
    () => (
      ending.abort(),
      Promise.race([Promise.allSettled(underWay), sleep(LONG_FREEZE_MS, 0, { ref: false })]).then(cleanUp)
    ),
  );

  await Promise.all(
    plan.map(async ({ kind, steps }) => {
      for (const step of steps) {
        await senders.reach(step.afterPushes);
        ending.signal.throwIfAborted();
        const victim = kind === 'redis' ? kind : `${kind} ${fleet.of(kind)[step.victim].process.pid}`;
        log(`${underWay.size + 1}/${total} ${step.name}: ${victim} (${senders.acknowledged()} acknowledged)`);
        const inject = () => faultsOf(kind)[step.name](step);
        const fault =
          kind === 'redis' && !step.name.endsWith('failover') ? withoutRedis(step, inject) : inject();
        underWay.add(fault);
        await fault;
        tally(done, step.name);
      }
    }),
  );
  return { done, outlasted, failovers, recoveries: await Promise.all(recoveries) };
}
