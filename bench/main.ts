import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { cleanUp } from '../test/support/cleanup.js';
import { batch } from './scenarios/batch.js';
import { idle, queues, readers, subscribers } from './scenarios/commands.js';
import { durable, latency, throughput, tokens } from './scenarios/compare.js';
import { customers } from './scenarios/customers.js';
import { distance, fairness } from './scenarios/delays.js';
import { failover } from './scenarios/failover.js';
import { files } from './scenarios/files.js';
import { notice, silence, streams } from './scenarios/following.js';
import { groups } from './scenarios/groups.js';
import { chunks, lists } from './scenarios/growth.js';
import { monitoring } from './scenarios/monitoring.js';
import { race } from './scenarios/race.js';
import { replay } from './scenarios/replay.js';
import { replica } from './scenarios/replica.js';
import { soak } from './scenarios/soak.js';
import { artifacts, storage } from './scenarios/storage.js';
import { weight } from './scenarios/weight.js';
import { wholeTasks } from './scenarios/whole-tasks.js';

const SCENARIOS = {
  throughput,
  tokens,
  durable,
  latency,
  tasks: wholeTasks,
  distance,
  fairness,
  readers,
  idle,
  queues,
  subscribers,
  monitoring,
  chunks,
  lists,
  customers,
  soak,
  race,
  notice,
  silence,
  streams,
  batch,
  groups,
  storage,
  artifacts,
  files,
  replay,
  replica,
  failover,
  weight,
};
const USAGE = `Usage: npm run bench -- [${Object.keys(SCENARIOS).join('|')}]... [--rounds 3] [--minutes 10] [--only <receiver>] [--against <checkout>]`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '3' },
    minutes: { type: 'string', default: '10' },
    only: { type: 'string' },
    against: { type: 'string' },
  },
});
const names = positionals.length > 0 ? positionals : ['throughput', 'tokens', 'durable', 'latency', 'tasks'];
const options = { ...values, rounds: Number(values.rounds), minutes: Number(values.minutes) };
if (names.some((name) => !(name in SCENARIOS)) || !(options.rounds >= 1 && options.minutes >= 1)) {
  console.error(USAGE);
  process.exit(2);
}

console.log(`${cpus().length} cores (${cpus()[0].model}), Node.js ${process.version}`);
try {
  for (const name of names) await SCENARIOS[name](options);
} finally {
  await cleanUp();
}
