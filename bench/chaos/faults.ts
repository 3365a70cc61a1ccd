import { setTimeout as sleep } from 'node:timers/promises';
import { TIMINGS } from '../../src/scheduling/timings.js';
import { cleanUp, defer } from '../../test/support/cleanup.js';
import { until } from '../../test/support/until.js';
import { KINDS } from './fleet.js';
import { seeded } from './random.js';
import { tally } from './request.js';

/** Longer than a job's lock, a lease and the patience of a connection to Redis. */
const LONG_FREEZE_MS = TIMINGS.runner.leaseMs + 2000;

/** Each kind of process has a timeline of its own, so faults of different kinds overlap. */
export function planFaults({ seed, kills, pushes }) {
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
    };
    const names = Object.entries(counts).flatMap(([name, count]) => Array(count).fill(name));
    const steps = random.shuffle(names).map((name, place) => ({
      name,
      afterPushes: ((place + random.between(0.1, 0.9)) * pushes) / names.length,
      victim: random.pick([0, 1]),
      lastsMs: name === 'long freeze' ? LONG_FREEZE_MS : random.between(100, 1500),
    }));
    return { kind, steps };
  });
}

export async function injectFaults(plan, { fleet, senders, work, log }) {
  const done = {};
  const recoveries = [];
  const outlasted = [];
  const outages = [];

  /** Nothing can move while another fault has Redis away, so that time does not count. */
  async function timeRecovery(kind, killedAt, step) {
    await work.moves(kind);
    if (kind === 'ingest' || kind === 'redis') await until(() => senders.lastAcknowledgedSentAt > killedAt);
    const now = performance.now();
    const overlaps = outages
      .filter((outage) => outage.step !== step)
      .map(({ from, to = now }) => Math.max(0, to - Math.max(from, killedAt)));
    return { kind, killedAt, ms: overlaps.reduce((rest, ms) => rest - ms, now - killedAt) };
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
        recoveries.push(timeRecovery(kind, killedAt, step).catch(() => ({ kind, killedAt, ms: Infinity })));
        await sleep(step.lastsMs);
        await (kind === 'redis' ? redis : member(step)).start();
      },
      freeze: (step) => freeze(target(step), step),
      'long freeze'(step) {
        if (kind === 'subscriber') outlasted.push(target(step).pid);
        return freeze(target(step), step);
      },
      'script flush': () => redis.client.script('FLUSH'),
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
  // A fault may start a process, so the clean-up of a run that is cut short waits for it, and comes round again.
  defer(() => (ending.abort(), Promise.allSettled(underWay).then(cleanUp)));

  await Promise.all(
    plan.map(async ({ kind, steps }) => {
      for (const step of steps) {
        await senders.reach(step.afterPushes);
        ending.signal.throwIfAborted();
        log(`${step.name}: ${kind} (${senders.acknowledged()} acknowledged)`);
        const span = { step, from: performance.now() };
        if (kind === 'redis') outages.push(span);
        const fault = faultsOf(kind)[step.name](step);
        underWay.add(fault);
        await fault;
        span.to = performance.now();
        tally(done, step.name);
      }
    }),
  );
  return { done, outlasted, recoveries: await Promise.all(recoveries) };
}
