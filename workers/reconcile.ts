import { faultReporter } from '../src/config/logger.js';
import { Fetcher } from '../src/recovery/fetcher.js';
import { StreamHolder } from '../src/recovery/streams.js';
import { takeOverDueRequests } from '../src/requests/ledger.js';
import type { Runtime } from '../src/runtime.js';
import { Loop, stopAll, type Running } from '../src/support/loop.js';
import { taskNotice } from '../src/tasks/arrival.js';

const LOOK_MS = 200;
const BATCH = 500;

/** Deadlines, the wait for confirmation, and requests whose sender died. None of these waits for an agent. */
async function fireTimers(runtime: Runtime): Promise<void> {
  const { store, intake } = runtime;
  const subjects = await store.schedule.takeTimers(BATCH);
  await Promise.all(subjects.map((subject) => intake.submit(taskNotice(subject, 'tick'))));
  await takeOverDueRequests(runtime, BATCH);
}

export function startReconciling(runtime: Runtime): Running {
  const timers = new Loop(
    LOOK_MS,
    () => fireTimers(runtime),
    faultReporter(runtime.log, 'Cannot fire timers; trying again'),
    runtime.store.db.tempo,
  );
  const running = [new Fetcher(runtime), new StreamHolder(runtime), timers];
  return { stop: () => stopAll(running) };
}
