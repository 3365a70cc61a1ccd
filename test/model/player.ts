// A process that plays the steps that it is sent, many at once, each in a world of its own.
import { Redis } from 'ioredis';
import pTimeout from 'p-timeout';
import { checkAll, checkNothingOwed, groupsSettled } from './checks.js';
import { OPERATIONS } from './operations/index.js';
import { Breach, World } from './world.js';

const [url, folder] = process.argv.slice(2);
const redis = { url, client: new Redis(url) };

/** Resolves to the steps that did something, their story in words, and any failure. */
async function play(steps, waitLimitMs) {
  const startedAt = performance.now();
  const world = new World({ redis, folder, waitLimitMs });
  const [played, story] = [[], []];
  const say = (line) => story.push(line);
  // A call to the product has no limit of its own. This one is longer than a wait's, so that a wait reports first.
  const bounded = (work) =>
    pTimeout(Promise.resolve(work), {
      milliseconds: 3 * waitLimitMs + performance.now() - startedAt,
      message: new Breach('A call returns', 'the last step is still waiting'),
    });
  try {
    await bounded(world.start());
    for (const step of steps) {
      const [name, choices] = step;
      const lines = story.length;
      played.push(step);
      await bounded(OPERATIONS[name].play(world, choices, say));
      await bounded(groupsSettled(world));
      world.checkReceipts();
      if (story.length === lines) played.pop();
    }
    for (const operation of Object.values(OPERATIONS))
      if (operation.isRepair) await bounded(operation.play(world, {}, (line) => say(`at the end, ${line}`)));
    await groupsSettled(world);
    await checkAll(world);
    await checkNothingOwed(world);
    world.checkReceipts();
    return { played, story };
  } catch (error) {
    const rule = error.rule ?? `A call failed with ${error.code ?? error.name}`;
    const message = error.rule ? error.message : `${rule}: ${error.stack}`;
    return { played, story, failure: { rule, message, logs: [...world.logs] } };
  } finally {
    await world.stop();
  }
}

process.on(
  'message',
  ({ id, steps, waitLimitMs }) =>
    void play(steps, waitLimitMs).then((result) => process.send({ id, result })),
);
process.on('disconnect', () => process.exit());
process.send('ready');
