import { availableParallelism } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import pMap from 'p-map';
import { groupBy } from '../../src/support/objects.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { startRedis } from '../support/redis.js';
import { OPERATIONS } from './operations/index.js';
import { startPlayers } from './players.js';
import { shrink, stepsOf } from './steps.js';

/** While shrinking, a wait that is cut short costs only a less exact list of steps. */
const SHRINK_WAIT_LIMIT_MS = 15_000;

const PLAYS_FOR_A_PROCESS = 4;

const wholeNumber = (least) => (text) => {
  if (!/^\d+$/.test(text) || Number(text) < least)
    throw new InvalidArgumentError(`It must be a whole number from ${least} on.`);
  return Number(text);
};

function known(names) {
  const unknown = names.find((name) => !Object.hasOwn(OPERATIONS, name));
  if (unknown === undefined) return names;
  throw new InvalidArgumentError(
    `"${unknown}" is no operation. They are ${Object.keys(OPERATIONS).join(', ')}.`,
  );
}

function parseSteps(text) {
  let steps;
  try {
    steps = JSON.parse(text).map(([name, choices = {}]) => [name, choices]);
  } catch {
    throw new InvalidArgumentError('It must be a JSON list of steps, as a failure prints it.');
  }
  known(steps.map(([name]) => name));
  return steps;
}

const options = new Command('npm run test:model --')
  .description('Plays random mixes of operations on a real Redis, and holds the inbox against a model.')
  .option('--seeds <count>', 'how many seeds to play (default: 60, or 1 with --seed)', wholeNumber(1))
  .option('--seed <number>', 'the first seed (default: 1)', wholeNumber(0))
  .option('--steps <json>', 'play these steps in place of a seed', parseSteps)
  .option(
    '--without <names>',
    'operations to leave out, with commas between',
    (text) => known(text.split(',')),
    [],
  )
  .option('--at-once <count>', 'how many seeds play side by side', wholeNumber(1), 16)
  .option('--shrink <seconds>', 'begin no more shrinking after this long in all', wholeNumber(0), 90)
  .option('--wait <seconds>', 'how long a wait lasts before it counts as a hang', wholeNumber(1), 120)
  .parse()
  .opts();

function show(title, { played, story, failure }) {
  console.log(`\n${title}\n  ${failure.message}\n`);
  for (const [index, line] of story.entries()) console.log(`  ${String(index + 1).padStart(2)}. ${line}`);
  for (const line of failure.logs) console.log(`  Logged: ${line}`);
  console.log(`\n  npm run test:model -- --steps '${JSON.stringify(played)}'`);
}

/** Shows one shrunk play for each rule that was broken, with all the seeds that broke it. */
async function report(failures, play) {
  const groups = [...groupBy(failures, ({ failure }) => failure.rule).values()];
  const quick = (steps) => play(steps, Math.min(1000 * options.wait, SHRINK_WAIT_LIMIT_MS));
  for (const group of groups) {
    const [shortest] = group.toSorted((a, b) => a.played.length - b.played.length);
    const shrunk = await shrink(shortest, quick, (1000 * options.shrink) / groups.length);
    const others = group.filter((each) => each !== shortest).map(({ name }) => name);
    show(
      `${shortest.name}, shrunk from ${shortest.played.length} steps to ${shrunk.played.length}` +
        (others.length > 0 ? ` (also ${others.join(', ')})` : ''),
      shrunk,
    );
  }
}

async function main() {
  const { seed, seeds = seed === undefined && !options.steps ? 60 : 1, steps, without } = options;
  const redis = await startRedis();
  const processes = Math.min(
    availableParallelism(),
    Math.ceil(Math.min(seeds, options.atOnce) / PLAYS_FOR_A_PROCESS),
  );
  const play = startPlayers(processes, redis.url, tempFolder());
  const numbers = Array.from({ length: seeds }, (_, index) => (seed ?? 1) + index);
  const results = await pMap(
    numbers,
    async (number) => {
      const name = `${steps ? 'play' : 'seed'} ${number}`;
      const result = await play(steps ?? stepsOf(number, without), 1000 * options.wait);
      if (result.failure) console.log(`${name} fails. ${result.failure.message.split('\n')[0]}`);
      return { name, ...result };
    },
    { concurrency: options.atOnce },
  );
  const seconds = Math.round(performance.now() / 1000);

  const failures = results.filter(({ failure }) => failure);
  await report(failures, play);
  const played = groupBy(
    results.flatMap((result) => result.played),
    ([name]) => name,
  );
  const counts = Object.keys(OPERATIONS).map((name) => `${name} ${played.get(name)?.length ?? 0}`);
  console.log(`\nPlayed: ${counts.join(', ')}`);
  console.log(`${seeds - failures.length} of ${seeds} passed, in ${seconds} s`);
  if (failures.length > 0) console.log(`Failed: ${failures.map(({ name }) => name).join(', ')}`);
  return failures.length === 0 ? 0 : 1;
}

for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => void cleanUp().finally(() => process.exit(130)));
process.exitCode = await main().finally(cleanUp);
