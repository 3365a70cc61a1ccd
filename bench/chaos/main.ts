import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { Command, InvalidArgumentError, Option } from 'commander';
import { groupBy } from '../../src/support/objects.js';
import { cleanUp } from '../../test/support/cleanup.js';
import { runKills } from './kills.js';
import { runOverload } from './overload.js';

const RECOVERY_LIMIT_MS = 15_000;
const PROBLEMS_SHOWN = 20;

function positive(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(text);
}

const zeroOrMore = (text: string): number => (text === '0' ? 0 : positive(text));

const options = new Command('npm run chaos --')
  .description(
    'Holds every acknowledged push against the records and the handlers, through faults and overload.',
  )
  .option('--seed <number>', 'fixes the plan of faults (default: a new one)', positive)
  .option('--pushes <count>', 'acknowledged pushes, at least', positive, 50_000)
  .option('--kills <count>', 'times that a process or Redis gets kill -9', positive, 50)
  .option(
    '--failovers <count>',
    'of Sentinel, half of them planned; with 0, Redis is one server',
    zeroOrMore,
    2,
  )
  .addOption(new Option('--only <scenario>', 'run one scenario').choices(['kills', 'overload']))
  .addOption(
    new Option(
      '--appendfsync <setting>',
      'of the Redis that is killed; everysec can lose acknowledged pushes',
    )
      .choices(['always', 'everysec'])
      .default('always'),
  )
  .parse()
  .opts();
options.seed ??= randomInt(1, 1_000_000);

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
const log = (line) => console.log(`${seconds(performance.now()).padStart(8)}  ${line}`);
const words = (name) => name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

function show(title, values) {
  const pairs = Object.entries(values).map(([name, value]) => `${name}: ${String(value)}`);
  console.log(`  ${title.padEnd(18)}${pairs.join(', ')}`);
}

function showVerdict({ counts, findings }) {
  const named = (values, of) => Object.entries(values).map(([name, value]) => [words(name), of(value)]);
  show('ledger', Object.fromEntries(named(counts, (count) => count)));
  show('verdict', Object.fromEntries(named(findings, ({ length }) => length)));
}

const scenarios = {
  async kills() {
    const result = await runKills({ ...options, log, recoveryLimitMs: RECOVERY_LIMIT_MS });
    const worst = [...groupBy(result.recoveries, ({ kind }) => kind)].map(([kind, own]) => [
      kind,
      seconds(Math.max(...own.map(({ ms }) => ms))),
    ]);
    show('faults', result.faults);
    show('answers', result.answers);
    show('worst recovery', Object.fromEntries(worst));
    showVerdict(result);
    return result.problems;
  },
  async overload() {
    // Long enough for the server to end the slow bodies.
    const result = await runOverload({
      seed: options.seed,
      seconds: 35,
      largeBodies: 40,
      slowBodies: 200,
      log,
    });
    for (const [name, answers] of Object.entries(result.answers)) show(name, answers);
    show('peak MB', result.peakMb);
    showVerdict(result);
    return result.problems;
  },
};

// An error in one of the run's own agents or senders must not leave the fleet running.
const crashed = new Promise((resolve) =>
  process.on('uncaughtException', (error) => resolve(console.error(error))),
);
const interrupted = Promise.race([crashed, once(process, 'SIGINT'), once(process, 'SIGTERM')]);

async function run(scenario) {
  try {
    return await Promise.race([scenario(), interrupted.then(() => undefined)]);
  } finally {
    await cleanUp();
  }
}

let failed = false;
for (const name of options.only ? [options.only] : Object.keys(scenarios)) {
  console.log(`\n${name}, with --seed ${options.seed}`);
  const startedAt = performance.now();
  const problems = await run(scenarios[name]);
  if (!problems) process.exit(1);
  for (const problem of problems.slice(0, PROBLEMS_SHOWN)) console.log(`  ! ${problem}`);
  const outcome = problems.length === 0 ? 'passed' : `FAILED with ${problems.length} problems`;
  console.log(`${name} ${outcome} in ${seconds(performance.now() - startedAt)}`);
  failed ||= problems.length > 0;
}
process.exit(failed ? 1 : 0);
