import { cleanUp } from '../../test/support/cleanup.js';
import { megabytes, show } from '../figures.js';
import { openConnections, send, statusUpdates } from '../load.js';
import { startOurs } from '../receivers.js';

const PER_SECOND = 500;

/** With a retention of 30 s, so that Redis too must level off. */
export async function soak({ minutes }) {
  const { ingest, worker, webhook, redisBytes } = await startOurs({
    settings: { INBOX_RETENTION_DAYS: (30 / 86_400).toFixed(8) },
  });
  const connections = await openConnections(webhook);
  const rows = {};
  for (let minute = 1; minute <= minutes; minute += 1) {
    await send(connections, statusUpdates((60 * PER_SECOND) / 10_000), PER_SECOND);
    const [{ rss: ingestRss }, { rss, handled }] = [await ingest(), await worker('latencies')];
    rows[`minute ${minute}`] = {
      handled,
      'ingest MB': megabytes(ingestRss),
      'worker MB': megabytes(rss),
      'Redis MB': megabytes(await redisBytes()),
    };
  }
  show(`Resident memory at ${PER_SECOND} pushes a second`, rows);
  await cleanUp();
}
