// What every JavaScript framework's fake model says. The prompts are those of ../../tests/prompts.ts.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const HOST = '127.0.0.1';
export const PORT = Number(process.env.PORT);
export const QUESTION = 'Which city?';
/** Slow enough that a subscription opens in mid-answer, and that the pieces of several tasks interleave. */
const PAUSE_MS = 300;

/** A failure that the agent foresees, and reports if it can. */
export class NoSeatsError extends Error {}

export const mustAsk = (prompt) => !/^(Fly to |Fail|Crash|Wait for )/.test(prompt);

/** The answer in pieces. One comes twice, which is no duplicate. */
export async function* piecesFor(prompt) {
  await sleep(PAUSE_MS);
  if (prompt === 'Fail') throw new NoSeatsError('No seats');
  const [, file] = /^Wait for (.*)/.exec(prompt) ?? [];
  while (file && !existsSync(file)) await sleep(PAUSE_MS);
  const [, city = 'Paris'] = /^Fly to (.*)/.exec(prompt) ?? [];
  for (const piece of ['Flight ', '2', '2', '4 ', `to ${city}`]) {
    yield piece;
    // Each city has its own pace, so that some tasks end while others are in mid-answer.
    await sleep((PAUSE_MS * city.length) / 5);
    if (prompt === 'Crash') throw new Error('Out of order');
  }
}
