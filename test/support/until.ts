import { setTimeout as sleep } from 'node:timers/promises';

/** A mistake in the test itself. Reading a field of a record that is not there yet is none, and nor is a failed fetch. */
function isProgrammingError({ name, message }) {
  return (
    name === 'ReferenceError' || (name === 'TypeError' && /is not a (function|constructor)/.test(message))
  );
}

/** Resolves to the first result of `look` that is neither falsy nor a throw. The limit only turns a hang into an error. */
export async function until(look, limitMs = Number(process.env.TEST_WAIT_LIMIT_MS ?? 120_000)) {
  const deadline = performance.now() + limitMs;
  const failure = new Error(`Not true after ${limitMs / 1000} s: ${look}`);
  for (let pause = 5; ; pause = Math.min(pause * 1.5, 100)) {
    try {
      const result = await look();
      if (result) return result;
    } catch (error) {
      if (isProgrammingError(error)) throw error;
      failure.cause = error;
    }
    if (performance.now() > deadline) {
      if (failure.cause)
        failure.message = `Still failing after ${limitMs / 1000} s: ${failure.cause.message}`;
      throw failure;
    }
    await sleep(pause);
  }
}

/** Waits until the expectations in `check` hold. */
export function eventually(check, limitMs?) {
  return until(async () => (await check(), true), limitMs);
}

/** Runs `work` for `count` items, a few at a time. */
export async function inLanes(count, work) {
  const results = [];
  let next = 0;
  const lane = async () => {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  };
  await Promise.all(Array.from({ length: 10 }, lane));
  return results;
}

export async function fromAsync(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
