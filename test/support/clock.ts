// Moves an inbox's clock or speeds it up, in all its processes, so that no test sits through a lease or a backoff.
import { setTimeout as sleep } from 'node:timers/promises';
import { readSettings } from '../../src/config/settings.js';
import { parseRedisUrl } from '../../src/config/redis-url.js';
import { connect } from '../../src/redis/connection/connect.js';
import { RegistryKeys } from '../../src/redis/connection/keys.js';
import { TIMINGS } from '../../src/scheduling/timings.js';
import { defer } from './cleanup.js';
import { until } from './until.js';

export const LEASE_MS = TIMINGS.runner.leaseMs;

/**
 * Running processes hear of a change at once only if the clock was set before they started, as the option `speed` of
 * `startInbox` does. A higher speed also shortens leases, so above 4 a busy machine can make one run out.
 */
export async function setClock(options, { speed, moveMs = 0 }) {
  const settings = readSettings(options, {});
  const client = connect(parseRedisUrl(settings.redis), settings, 'patient').on('error', () => {});
  const keys = new RegistryKeys(settings.keyPrefix);
  try {
    await until(() => client.status === 'ready');
    const since = Date.now();
    const was = JSON.parse(await client.hget(keys.meta(), 'pace')) ?? { movedMs: 0, speed: 1, since };
    const movedMs = Math.ceil(was.movedMs + (was.speed - 1) * (since - was.since) + moveMs);
    const pace = JSON.stringify({ movedMs, speed: speed ?? was.speed, since });
    await client.hset(keys.meta(), 'pace', pace);
    await client.publish(keys.clockChannel(), pace);
  } finally {
    client.disconnect();
  }
}

/** By default, far enough for the leases of a process that has been killed to run out. */
export const moveClock = (options, moveMs = LEASE_MS) => setClock(options, { moveMs });

/**
 * Resolves as `waiting` does, and meanwhile moves the clock on in steps. Each step has running processes renew their
 * leases, and a busy machine takes fewer steps, so this is safe where a high speed is not.
 */
export async function hurry(options, waiting, stepMs = 1000) {
  const isOver = waiting.then(
    () => true,
    () => true,
  );
  while (!(await Promise.race([isOver, sleep(100, false)]))) await moveClock(options, stepMs);
  return waiting;
}

/** Timeouts run in real time. This shortens one of `TIMINGS`, in this process and until the test ends. */
export function shorten(timings, name, ms) {
  const was = timings[name];
  timings[name] = ms;
  defer(() => (timings[name] = was));
}
