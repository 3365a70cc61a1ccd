import { requestLinks } from '../src/requests/ledger.js';
import type { Runtime } from '../src/runtime.js';
import { stopAll, type Running } from '../src/support/loop.js';
import { startApplying } from './apply.js';
import { startCallbacks } from './deliver.js';
import { startReconciling } from './reconcile.js';
import { startReplaying } from './replay.js';
import { startPacking, startRetention } from './retention.js';
import { startSending } from './send.js';

/** Everything that the `worker` role does. Redis must have been opened. */
export function startWorkers(runtime: Runtime): Running {
  const running = [
    startApplying(runtime, requestLinks(runtime)),
    startReconciling(runtime),
    startSending(runtime),
    startCallbacks(runtime),
    startReplaying(runtime),
    startRetention(runtime),
    startPacking(runtime),
  ];
  return { stop: () => stopAll(running) };
}
