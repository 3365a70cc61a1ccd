import { faultReporter } from '../src/config/logger.js';
import { removeExpired } from '../src/retention/expire.js';
import { packResting } from '../src/retention/pack.js';
import { finishUpgrade } from '../src/retention/upgrade.js';
import type { Runtime } from '../src/runtime.js';
import { Loop, type Running } from '../src/support/loop.js';

export function startRetention(runtime: Runtime): Running {
  const intervalMs = Math.min(Math.max(runtime.settings.retentionMs / 2, 100), 60_000);
  const onError = faultReporter(runtime.log, 'Cannot remove expired tasks; trying again');
  const step = async (): Promise<void> => {
    await removeExpired(runtime, onError);
    await finishUpgrade(runtime, onError);
  };
  return new Loop(intervalMs, step, onError);
}

export function startPacking(runtime: Runtime): Running {
  const intervalMs = Math.min(Math.max(runtime.settings.packAfterMs / 2, 100), 10_000);
  const onError = faultReporter(runtime.log, 'Cannot pack ended tasks; trying again');
  return new Loop(intervalMs, () => packResting(runtime, onError), onError);
}
