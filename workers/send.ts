import { faultReporter } from '../src/config/logger.js';
import { takeTurn } from '../src/requests/send-queue.js';
import type { Runtime } from '../src/runtime.js';
import { sleep } from '../src/support/async.js';
import { Loop, type Running } from '../src/support/loop.js';

const LOOK_MS = 1000;
/** A batch rings for each of its requests, and one look serves them all. */
const REST_MS = 50;

/** Keeps a turn going for each agent that has queued requests. */
export function startSending(runtime: Runtime): Running {
  const { db, requests, sendTurns, deployment } = runtime.store;
  const onError = faultReporter(runtime.log, 'Cannot send queued requests; trying again');
  const warnHeld = faultReporter(runtime.log, 'Queued requests are waiting');
  // Started on first need, so that an inbox that queues nothing keeps no connection for it.
  let worker: Running | undefined;

  const look = async (): Promise<void> => {
    const agents = await requests.queuedAgents();
    if (agents.length === 0) return;
    db.tempo.stir();
    if (await deployment.isQueueHeld()) return warnHeld('The queue is held; run "a2a-inbox queue release"');
    worker ??= sendTurns.work((agent) => takeTurn(runtime, agent, onError), onError);
    await sendTurns.add(agents);
    await sleep(REST_MS);
  };
  const loop = new Loop(LOOK_MS, look, onError, db.tempo);
  const stopListening = requests.onQueued(loop.wake);
  return {
    stop: async () => {
      stopListening();
      await loop.stop();
      await worker?.stop();
    },
  };
}
