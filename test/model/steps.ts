// A step is `[operation, choices]`. This makes a seed's steps, and shrinks those that fail.
import fc from 'fast-check';
import { OPERATIONS } from './operations/index.js';

const STEPS = 50;
/** Without these, few others have anything to work on. */
const ALWAYS = ['send', 'reply', 'finish', 'subscribe'];
const SHRINKS_AT_ONCE = 6;

const stepOf = (name) => fc.tuple(fc.constant(name), fc.record(OPERATIONS[name].choices ?? {}));

/** Each seed leaves some operations out, so that the rest meet each other more often than in an even mix. */
const plays = fc
  .record(
    Object.fromEntries(Object.keys(OPERATIONS).map((name) => [name, fc.constantFrom(true, true, false)])),
  )
  .chain((isUsed) => {
    const mix = Object.entries(OPERATIONS)
      .filter(([name, { isRepair }]) => isUsed[name] || isRepair || ALWAYS.includes(name))
      .map(([name, { weight }]) => ({ weight, arbitrary: stepOf(name) }));
    return fc.tuple(stepOf('subscribe'), ...Array.from({ length: STEPS - 1 }, () => fc.oneof(...mix)));
  });

/** Leaving an operation out changes none of the seed's other steps. */
export function stepsOf(seed, without) {
  const [steps] = fc.sample(plays, { seed, numRuns: 1, unbiased: true });
  return JSON.parse(JSON.stringify(steps)).filter(([name]) => !without.includes(name));
}

/**
 * Drops ever smaller runs of steps, for as long as the same rule breaks and there is time. fast-check's own shrinking
 * tries one candidate at a time, which is too slow for plays that mostly wait.
 */
export async function shrink(failed, play, limitMs) {
  const deadline = performance.now() + limitMs;
  let best = failed;
  let size = Math.ceil(best.played.length / 4);
  let end = best.played.length;
  let hasShrunk = false;
  while (size > 0 && performance.now() < deadline) {
    const ends = Array.from({ length: SHRINKS_AT_ONCE }, (_, index) => end - index * size).filter(
      (to) => to > 0,
    );
    const without = (...chosen) =>
      best.played.filter((_, index) => !chosen.some((to) => index >= to - size && index < to));
    const isSame = ({ failure }) => failure?.rule === failed.failure.rule;
    const results = await Promise.all(ends.map((to) => play(without(to))));
    const needless = ends.filter((_, index) => isSame(results[index]));
    if (needless.length > 1) results.push(await play(without(...needless)));
    const [shortest] = results.filter(isSame).sort((a, b) => a.played.length - b.played.length);
    if (shortest) [best, hasShrunk] = [shortest, true];
    end = Math.min(end - SHRINKS_AT_ONCE * size, best.played.length);
    if (end > 0) continue;
    if (size > 1 || !hasShrunk) size = size > 1 ? Math.ceil(size / 2) : 0;
    [end, hasShrunk] = [best.played.length, false];
  }
  return best;
}
