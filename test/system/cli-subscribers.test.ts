import { expect, test } from '@jest/globals';
import { record } from '../support/http.js';
import { envFor, startInbox } from '../support/inbox.js';
import { cli } from '../support/processes.js';
import { status } from '../support/pushes.js';
import { eventually, until } from '../support/until.js';

test('a subscriber is set, changed, rotated and replayed, and a task is changed and erased, from the command line', async () => {
  const [{ options, push, inbox }, endpoint] = [await startInbox(), await record()];
  const say = async (line) => {
    const { code, stdout, stderr } = await cli(line.split(' '), { env: envFor(options) });
    expect([line, code, code && stderr]).toEqual([line, 0, 0]);
    return stdout;
  };
  const webhook = JSON.parse(
    await say('webhooks create a --name orders --label customer:acme --data 7 --json'),
  );
  await push(status('t', 'completed'), webhook);

  const secret = await say(
    `subscribers set app ${endpoint.url} --from start --agents a --label customer:acme --header key:1 --attempts 3`,
  );
  await until(() => endpoint.requests.length === 1);
  expect([secret, endpoint.requests[0].headers.key]).toEqual([expect.stringMatching(/^whsec_\S+\n$/), '1']);
  expect(await say('subscribers update app --events task.* --clear agents headers.key')).toMatch(
    /events +task\.\*\nlabels +customer:acme\nhealth +ok/,
  );
  const rotated = await say('subscribers rotate app');
  expect([rotated === secret, await say('subscribers secret app')]).toEqual([false, rotated]);
  expect(await say('subscribers replay app --since 2020-01-01 --dry-run')).toBe('Would replay 1 event.\n');
  await say('subscribers replay app --since 2020-01-01');
  await until(() => endpoint.requests.length === 2);
  await say('subscribers retry app');
  await eventually(async () => expect(await say('tasks deliveries a t')).toMatch(/app +1 delivered/));

  const changed = JSON.parse(await say('tasks update a t --label tier:gold --clear data --json'));
  expect([changed.labels, changed.data]).toEqual([{ customer: 'acme', tier: 'gold' }, undefined]);
  expect(await say('tasks delete-many --label tier:gold')).toBe('Erased 1.\n');
  expect((await inbox.tasks.list()).items).toEqual([]);
});
