import { keyExpiry } from '../src/access/keys.js';
import { requestCancels } from '../src/actions/cancel-request.js';
import { silentWebhooks } from '../src/agents/silent-webhooks.js';
import { lateNews } from '../src/apply/parked-news.js';
import { timers } from '../src/apply/timers.js';
import { groupWork } from '../src/groups/work.js';
import { memoryWarning } from '../src/queries/storage.js';
import { linkCopying } from '../src/files/copy-links.js';
import { Fetcher } from '../src/recovery/fetcher.js';
import { streams } from '../src/recovery/stream-reader.js';
import { overdueRequests, requestLinks } from '../src/requests/ledger.js';
import { requestLookups } from '../src/requests/lookup.js';
import { sendQueues } from '../src/requests/send-queue.js';
import { archiveWork, reportMissingArchive } from '../src/retention/archive.js';
import { requestExpiry, taskExpiry } from '../src/retention/expire.js';
import { packing } from '../src/retention/pack.js';
import type { Runtime } from '../src/runtime.js';
import { chore, DueWorker, type DueWork } from '../src/scheduling/due-work.js';
import { TIMINGS } from '../src/scheduling/timings.js';
import { catchingUp } from '../src/subscribers/catch-up.js';
import { replays } from '../src/subscribers/replay.js';
import { stopAll, type Running } from '../src/support/running.js';
import { startApplying } from './apply.js';
import { startSubscribers } from './deliver.js';

function upkeep(runtime: Runtime): DueWork {
  const { store, settings, log } = runtime;
  const everyMs = Math.min(TIMINGS.storage.upkeepMs, settings.retentionMs);
  return chore(
    runtime,
    { name: 'upkeep', failure: 'Cannot check on Redis; trying again', everyMs },
    async () => {
      const warning = await memoryWarning(store);
      if (warning !== undefined) log.warn({}, warning);
      await store.queues.dropFailed(settings.retentionMs);
      await reportMissingArchive(runtime);
    },
  );
}

/** All timed work. `src/scheduling/due-work.ts` says how to add some. */
const DUE_WORK: ((runtime: Runtime) => DueWork | DueWork[])[] = [
  timers,
  streams,
  linkCopying,
  sendQueues,
  overdueRequests,
  requestLookups,
  requestCancels,
  groupWork,
  silentWebhooks,
  catchingUp,
  replays,
  packing,
  lateNews,
  archiveWork,
  taskExpiry,
  requestExpiry,
  keyExpiry,
  upkeep,
];

/** Everything that the `worker` role does. Redis must have been opened. */
export function startWorkers(runtime: Runtime): Running {
  const running = [
    startApplying(runtime, requestLinks(runtime)),
    startSubscribers(runtime),
    new Fetcher(runtime),
    ...DUE_WORK.flatMap((describe) => describe(runtime)).map((work) => new DueWorker(runtime, work)),
  ];
  return { stop: () => stopAll(running) };
}
