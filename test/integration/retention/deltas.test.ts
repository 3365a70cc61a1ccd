import { expect, test } from '@jest/globals';
import { post, startInbox } from '../../support/inbox.js';
import { artifact, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';

const HEADING = '# '.padEnd(84, 'A heading that never changes. ');

/** Replaces one artifact with each of `texts`, and gives what a read of it takes from Redis after each hundred. */
async function replaceWith(texts) {
  const redis = await startRedis('--appendonly', 'no');
  const { inbox, push, webhook, events, runtime } = await startInbox({ redis: redis.url });
  const readBytes = [];
  for (const [index, text] of texts.entries()) {
    if (index % 100 < 99) {
      await post(webhook, artifact('t', text));
      continue;
    }
    await push(artifact('t', text));
    expect(textsOf(await inbox.tasks.get({ agent: 'a', taskId: 't' }))).toEqual({ out: text });
    readBytes.push((await runtime.store.subjects.readTask('a:t', true)).bytes);
  }
  const updates = (await events('t')).filter(({ type }) => type === 'artifact.updated');
  expect(updates.map((event) => event.artifact.parts[0].text)).toEqual(texts);
  return { mostRead: Math.max(...readBytes), stored: (await inbox.overview()).storage.liveBytes };
}

test.each([
  [1000, 20],
  [200, 10_000],
])(
  'an artifact with a fixed heading costs the same to read after %d versions of %d characters',
  async (length, size) => {
    const { mostRead } = await replaceWith(
      Array.from({ length }, (_, index) => HEADING + `${index} `.padEnd(size, '.')),
    );
    expect(mostRead).toBeLessThan(4 * size + 5000);
  },
);

test('a text that grows is still stored at about the cost of its growth', async () => {
  const whole = 'Some more words. '.repeat(3000);
  const { stored, mostRead } = await replaceWith(
    Array.from({ length: 500 }, (_, index) => whole.slice(0, 100 * (index + 1))),
  );
  expect(stored).toBeLessThan(500 * 1000);
  expect(mostRead).toBeLessThan(4 * whole.length);
});
