import { expect, test } from '@jest/globals';
import { createInbox } from '../../../src/index.js';
import { read } from '../../support/docs.js';
import { freshOptions, startInbox } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { eventually, until } from '../../support/until.js';

async function asUser(rules) {
  const { client, port } = await startRedis();
  await client.acl('SETUSER', 'inbox', 'on', '>pw', ...rules.split(' '));
  return `redis://inbox:pw@127.0.0.1:${port}`;
}

test.each([
  ['the documented ACL', () => asUser(/>password (.*)/.exec(read('docs/scaling.md'))[1]), []],
  ['a user without channels', () => asUser('~* +@all'), [/no channels/]],
  ['a user without INFO', () => asUser('~* &* +@all -@dangerous'), [/does not allow INFO/]],
  [
    'a server without INFO',
    async () => (await startRedis('--rename-command', 'INFO', '')).url,
    [/does not allow INFO/],
  ],
])('with %s, pushes reach their handler, and the start says what is missing', async (_, redis, warnings) => {
  const { inbox, push, api, logs } = await startInbox({ redis: await redis(), keyPrefix: 'a2a' });
  const events = [];
  await inbox.subscribe('app', { '*': (event) => events.push(event) });
  await push(status('t', 'completed'));
  await until(() => events.length === 1);
  await api('get', '/readyz').expect(200);
  const complaints = () =>
    logs.filter(({ level }) => level === 'warn' || level === 'error').map(({ msg }) => msg);
  await eventually(() =>
    expect(complaints()).toEqual(warnings.map((warning) => expect.stringMatching(warning))),
  );
});

test.each([
  ['~* &* +@all -xadd', /may not run XADD/],
  ['~other:* &* +@all', /NOPERM/],
  ['~* &* +@all -@scripting', /NOPERM/],
])('a user with %s is refused at start', async (rules, cause) => {
  const options = await freshOptions({ redis: await asUser(rules), logLevel: 'silent' });
  await expect(createInbox(options)).rejects.toMatchObject({
    code: 'invalid_setting',
    message: expect.stringMatching(cause),
  });
});
