// A process that plays the steps that it is sent, many at once, each in a world of its own.
import { Redis } from 'ioredis';
import { checkAll, checkNothingOwed } from './checks.js';
import { OPERATIONS } from './operations/index.js';
import { World } from './world.js';

const [url, folder] = process.argv.slice(2);
const redis = { url, client: new Redis(url) };

/** Resolves to the steps that did something, their story in words, and any failure. */
async function play(steps, waitLimitMs) {
  const world = new World({ redis, folder, waitLimitMs });
  const [played, story] = [[], []];
  const say = (line) => story.push(line);
  try {
    await world.start();
    for (const step of steps) {
      const [name, choices] = step;
      const lines = story.length;
      played.push(step);
      await OPERATIONS[name].play(world, choices, say);
      world.checkReceipts();
      if (story.length === lines) played.pop();
    }
    for (const operation of Object.values(OPERATIONS))
      if (operation.isRepair) await operation.play(world, {}, (line) => say(`at the end, ${line}`));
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
