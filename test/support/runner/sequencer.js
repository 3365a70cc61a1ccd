import Sequencer from '@jest/test-sequencer';

/** The files that take longest, in the order in which they start. Those that compute alternate with those that wait. */
const LONG =
  `packing topologies cli outage recovery memory credentials console replicas late-news handlers archive
  console-reading retention deadly-job console-truth fetch-order console-untrusted queue-breaker archive-owner
  tenants console-running console-messages deltas groups erase-races`.split(/\s+/);

function rankOf({ path }) {
  const index = LONG.findIndex((name) => path.endsWith(`/${name}.test.ts`));
  return index < 0 ? LONG.length : index;
}

/** Starts the long files first, so that no worker is left with one at the end. Jest knows them only from its second run. */
export default class LongFirst extends Sequencer {
  sort(tests) {
    return super.sort(tests).sort((a, b) => rankOf(a) - rankOf(b));
  }
}
