// One process would keep only one core busy, so plays are shared out among several.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { defer } from '../support/cleanup.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

function startPlayer(redisUrl, folder) {
  const child = fork(pathOf('../../node_modules/.bin/jiti'), [pathOf('player.ts'), redisUrl, folder]);
  defer(() => child.kill());
  const exited = once(child, 'exit').then(() => Promise.reject(new Error('A process that plays has died')));
  const ready = Promise.race([once(child, 'message'), exited]);
  ready.catch(() => {});
  const waiting = new Map();
  child.on('message', ({ id, result }) => waiting.get(id)?.(result));

  let lastId = 0;
  async function play(steps, waitLimitMs) {
    const id = ++lastId;
    const answer = new Promise((resolve) => waiting.set(id, resolve));
    await ready;
    child.send({ id, steps, waitLimitMs });
    return Promise.race([answer, exited]).finally(() => waiting.delete(id));
  }
  return { play, waiting };
}

/** Returns the function that has the least busy process play some steps. */
export function startPlayers(count, redisUrl, folder) {
  const players = Array.from({ length: count }, () => startPlayer(redisUrl, folder));
  return (steps, waitLimitMs) =>
    players.toSorted((a, b) => a.waiting.size - b.waiting.size)[0].play(steps, waitLimitMs);
}
