import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { envFor, withAgent } from '../support/inbox.js';
import { cli } from '../support/processes.js';
import { quickStandIn } from '../support/stand-in.js';

const having = (text) => expect.stringContaining(text);

function run({ options }, content, ...args) {
  const cwd = tempFolder();
  writeFileSync(`${cwd}/messages`, content);
  return cli(args, { cwd, env: envFor(options) });
}

const send = (service, content, ...flags) =>
  run(service, content, 'send', 'live', '--file', 'messages', ...flags);

test('an edited file sends only what is new, however it is saved', async () => {
  const agent = await quickStandIn();
  const service = await withAgent(agent);
  const sent = () => agent.callsOf('send').map(({ params }) => params.message.parts[0].text);
  expect(await send(service, 'Café\nTwice\nTwice\n', '--wait')).toMatchObject({ code: 0 });
  const edited = Buffer.from('\ufefftext\r\nNew\r\nTwice\r\nCafé\r\nTwice\r\n', 'utf16le');
  expect(await send(service, edited, '--wait')).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/Queued 1 of 4.*earlier run has queued 3.*4 of 4 completed/s),
  });
  expect(sent().sort()).toEqual(['Café', 'New', 'Twice', 'Twice']);

  await send(service, '[{"text": "Café"}]', '--wait', '--label', 'run:2');
  expect(sent()).toHaveLength(5);
});

test('the exit code is that of the lines that the file has now', async () => {
  const service = await withAgent(await startAgent());
  expect((await send(service, 'ask\nfail', '--wait')).code).toBe(1);
  expect(await send(service, 'ask\nHello', '--wait')).toMatchObject({
    code: 3,
    stderr: having('1 of 2 completed, 1 waiting for input'),
  });
});

test('rows keep their ids and labels, and one that has changed under its id is named', async () => {
  const service = await withAgent(await quickStandIn());
  const first = 'sep=,\nOrders of today\nmessageId,text,batch\na,One,q1\n';
  expect(await send(service, first)).toMatchObject({ code: 0, stderr: having('header is on line 3') });
  expect((await send(service, `${first}b,Two,q1`, '--wait')).code).toBe(0);
  expect((await service.inbox.tasks.list({ label: 'batch:q1' })).items).toHaveLength(2);
  expect((await send(service, `${first}b,Three,q1`)).stderr).toMatch(/line 5: .*message_conflict/);
});

test.each([
  ['{"text": "One"}\n{"txt": "Two"}', 'line 2: input: Unrecognized key'],
  ['messageId,text\na,One\na,Two', 'line 3: has the messageId of messages, line 2'],
  [
    JSON.stringify(['One', { text: 'Two', labels: Object.fromEntries(Array(20).fill('x').entries()) }]),
    'item 2: labels: must be at most 20',
  ],
])('a bad line is named, and nothing is queued: %#', async (content, cause) => {
  const service = await withAgent(await quickStandIn());
  expect(await send(service, content)).toMatchObject({ code: 2, stderr: having(cause) });
  expect((await service.inbox.requests.list('live')).items).toEqual([]);
});

test("a group's file is the same group however it is saved, and a comment in it is named", async () => {
  const service = await withAgent(await quickStandIn());
  const members = ['a', 'b'].map((name) => [name, { agent: 'live', text: `Café ${name}` }]);
  const json = (entries) => JSON.stringify({ members: Object.fromEntries(entries) });
  const create = (content) => run(service, content, 'groups', 'create', 'trip', 'messages');
  expect(await create(`// today\n${json(members)}`)).toMatchObject({
    code: 2,
    stderr: having('no comments'),
  });
  expect((await create(json(members))).code).toBe(0);
  expect((await create(Buffer.from(`\ufeff${json(members.toReversed())}`, 'utf16le'))).code).toBe(0);
  expect((await service.inbox.requests.list('live')).items).toHaveLength(2);
});
