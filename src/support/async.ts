import { setTimeout as delay } from 'node:timers/promises';

/** Resolves after `ms`, or as soon as `signal` aborts. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  // The only rejection is the abort.
  await delay(ms, undefined, { signal }).catch(() => undefined);
}

/** Gives the result of `work` or, once `ms` have passed, that of `onLate`. The work itself goes on. */
export function withDeadline<T>(work: Promise<T>, ms: number, onLate: () => T): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      try {
        resolve(onLate());
      } catch (error) {
        reject(error);
      }
    }, ms);
    const ending =
      <Outcome>(end: (outcome: Outcome) => void) =>
      (outcome: Outcome): void => {
        clearTimeout(timer);
        end(outcome);
      };
    work.then(ending(resolve), ending(reject));
  });
}

/** Looks again and again, soon at first, until `look` finds something. Undefined if time runs out. */
export async function pollFor<T>(look: () => Promise<T | undefined>, ms: number): Promise<T | undefined> {
  const deadline = performance.now() + ms;
  for (let pause = 2; ; pause = Math.min(pause * 2, 200)) {
    const found = await look();
    if (found !== undefined || performance.now() >= deadline) return found;
    await sleep(pause);
  }
}

/** Like `Promise.all` over a map, with at most `limit` running at once. After a failure, no more begin. */
export async function mapLimited<Item, Result>(
  items: readonly Item[],
  limit: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    for (let index = next++; index < items.length; index = next++)
      results[index] = await work(items[index] as Item);
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, lane)).finally(
    () => (next = Infinity),
  );
  return results;
}
