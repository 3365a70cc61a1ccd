import { expect, test } from '@jest/globals';
import { NonRetryableError } from '../../../src/index.js';
import { readRedis } from '../../model/stored.js';
import { isSend, startAgent } from '../../support/agents.js';
import { hurry } from '../../support/clock.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { quickStandIn, rpcError, standIn, task03 } from '../../support/stand-in.js';
import { eventually, until } from '../../support/until.js';

const membersOf = (...texts) => Object.fromEntries(texts.map((text) => [text, { agent: 'live', text }]));
const statesOf = ({ members }) => Object.values(members).map(({ state }) => state);

async function start(agent?, config?, options?) {
  const service = await withAgent(agent ?? (await startAgent()), config, options);
  const heard = [];
  await service.inbox.subscribe('app', { 'group.ended': (event) => void heard.push(event) });
  const ending = (id) => until(() => heard.find(({ group }) => group.id === id));
  const storedText = async () =>
    JSON.stringify(await readRedis(service.runtime.store.db.connection.client, service.options.keyPrefix));
  return { ...service, heard, ending, storedText };
}

test('a group ends once, when its last member has, with every outcome', async () => {
  const { inbox, api, heard, ending } = await start();
  const body = {
    members: membersOf('chunks', 'direct', 'ask'),
    data: { trip: 7 },
    labels: { customer: 'acme' },
  };
  const created = await Promise.all([1, 2, 3].map(() => api('put', '/v1/groups/a%20trip', body).expect(200)));
  const { ask } = created[0].body.members;
  expect(created.map(({ body: { members } }) => members.ask.messageId)).toEqual(Array(3).fill(ask.messageId));

  const asked = await inbox.outcome(ask);
  await eventually(async () =>
    expect(statesOf(await inbox.groups.get('a trip'))).toEqual(['completed', 'completed', 'question']),
  );
  expect(await inbox.groups.get('a trip')).toMatchObject({ state: 'open' });
  expect((await inbox.tasks.get(asked)).labels).toEqual(body.labels);
  await inbox.reply(await inbox.outcome(await inbox.reply(asked, 'Rome')), 'Bern');

  const event = await ending('a trip');
  expect(event).toMatchObject({ data: body.data, labels: body.labels, group: { state: 'completed' } });
  expect(Object.values(event.group.members).map(({ text }) => text)).toEqual([
    '100!',
    'No task needed.',
    'Rome and Bern',
  ]);
  expect((await api('get', '/v1/groups/a%20trip?waitMs=1000')).body).toEqual(event.group);
  expect((await api('put', '/v1/groups/a%20trip', body)).body).toEqual(event.group);
  expect((await inbox.groups.cancel('a trip')).state).toBe('completed');
  await inbox.groups.create('later', { members: membersOf('direct') });
  await ending('later');
  expect(heard).toHaveLength(2);
});

test.each([
  [{}, ['fail', 'chunks'], 'failed', ['failed', 'completed']],
  [{ cancelRest: true }, ['held', 'ask', 'fail'], 'failed', ['canceled', 'canceled', 'failed']],
  [{ until: 'any' }, ['held', 'chunks'], 'completed', ['open', 'completed']],
  [{ until: 'any', cancelRest: true }, ['held', 'chunks'], 'completed', ['canceled', 'completed']],
  [{ until: 'any' }, ['fail', 'fail again'], 'failed', ['failed', 'failed']],
  [{ deadlineMs: 300 }, ['held'], 'overdue', ['open']],
  [{ deadlineMs: 300, cancelRest: true }, ['held'], 'overdue', ['canceled']],
])('with %j, the members %j end it as %s', async (options, texts, state, states) => {
  const { inbox, ending } = await start();
  await inbox.groups.create('g', { members: membersOf(...texts), ...options });
  expect((await ending('g')).group.state).toBe(state);
  await eventually(async () => expect(statesOf(await inbox.groups.get('g'))).toEqual(states));
});

test('canceling a group reaches members that are at work, on their way and queued, through a restart', async () => {
  let letPass;
  const intercept = (request, _response, next) =>
    isSend(request) && JSON.stringify(request.body).includes('held 2') ? (letPass = next) : next();
  const agent = await startAgent('1.x', { intercept });
  const { inbox, options } = await withAgent(agent, { maxOpenTasks: 2 }, { roles: ['ingest'] });
  const worker = await startInbox({ ...options, roles: ['worker'] });
  await inbox.groups.create('g', { members: membersOf('held 1', 'held 2', 'held 3') });
  await until(() => letPass && agent.messages.length === 1);
  const stopping = worker.stop();
  expect((await inbox.groups.cancel('g')).state).toBe('canceled');
  letPass();
  await stopping;
  await startInbox({ ...options, roles: ['worker'] });
  await eventually(async () =>
    expect(statesOf(await inbox.groups.get('g'))).toEqual(Array(3).fill('canceled')),
  );
  expect(agent.messages.map(({ text }) => text)).toEqual(['held 1', 'held 2']);
  await expect(
    inbox.requests.resend('live', (await inbox.groups.get('g')).members['held 3'].messageId),
  ).rejects.toThrow(/group has ended/);
});

test('a member that is sent again, or goes on under another task id, still counts', async () => {
  const tasks = {
    first: task03('first', 'input-required', { question: 'Sure?' }),
    second: task03('second', 'working'),
  };
  const agent = await standIn({ get: ({ id }) => tasks[id] ?? task03(id, 'completed') });
  agent.send = ({ message }) =>
    message.messageId === 'refused' ? rpcError(-32_602, 'No') : message.taskId ? tasks.second : tasks.first;
  const { inbox, ending } = await start(agent);
  const members = {
    moves: { agent: 'live', text: 'Go' },
    refused: { agent: 'live', text: 'Go', messageId: 'refused' },
  };
  const group = await inbox.groups.create('g', { members });
  expect((await inbox.outcome(group.members.refused)).state).toBe('failed');
  await inbox.reply(await inbox.outcome(group.members.moves), 'Yes');
  agent.send = () => task03('again', 'completed');
  expect((await inbox.outcome(await inbox.requests.resend('live', 'refused'))).state).toBe('completed');
  expect((await inbox.groups.get('g')).state).toBe('open');
  tasks.second = task03('second', 'completed', { texts: ['done'] });
  expect((await ending('g')).group).toMatchObject({
    state: 'completed',
    members: { moves: { taskId: 'second', text: 'done' } },
  });
});

test('bad input gets a clear error, and nothing is sent', async () => {
  const { inbox, api, agent } = await start(await quickStandIn());
  await inbox.queue.hold();
  const good = { agent: 'live', text: 'Go' };
  await inbox.groups.create('taken', { members: { one: { ...good, messageId: 'used' } } });
  const many = Object.fromEntries(Array.from({ length: 1001 }, (_, index) => [index, good]));
  for (const [id, body, status, detail] of [
    ['g', { members: {} }, 400, 'members: must have at least one member'],
    ['g', { members: many }, 400, 'members: must be at most 1000 members, not 1001'],
    ['g', { members: [good] }, 400, 'members: expected record'],
    [
      'g',
      { members: { good, bad: { agent: 'nobody', text: 'Go' } } },
      404,
      'members.bad: There is no agent "nobody"',
    ],
    [
      'g',
      { members: { good, bad: { agent: 'a', text: 'Go' } } },
      409,
      'members.bad: The agent "a" has no url',
    ],
    [
      'g',
      { members: { good, bad: { agent: 'live' } } },
      400,
      'members.bad: must have exactly one of text and parts',
    ],
    [
      'g',
      { members: { good, bad: { ...good, messageId: 'used' } } },
      409,
      'members.bad: This messageId was already used',
    ],
    [
      'g',
      { members: { a: { ...good, messageId: 'm' }, b: { ...good, messageId: 'm' } } },
      400,
      'members.b: messageId',
    ],
    [
      'g',
      JSON.parse(`{"members": {"__proto__": ${JSON.stringify(good)}}}`),
      400,
      'no member named "__proto__"',
    ],
    ['taken', { members: { one: good } }, 409, 'already used for a group'],
    [
      'taken',
      { members: { one: { ...good, messageId: 'used' } }, labels: { customer: 'b' } },
      409,
      'already used for a group',
    ],
  ])
    expect((await api('put', `/v1/groups/${id}`, JSON.stringify(body))).body).toMatchObject({
      status,
      detail: expect.stringContaining(detail),
    });
  expect((await inbox.counts()).requests.queued).toBe(1);
  expect((await inbox.groups.list()).items).toHaveLength(1);
  await api('get', '/v1/groups/g').expect(404);
  await api('post', '/v1/groups/g/cancel').expect(404);
  await api('delete', '/v1/groups/taken').expect(409);
  expect(agent.callsOf('send')).toEqual([]);
});

test('a group of 1,000 is stored whole, listed, and canceled', async () => {
  const { inbox, ending } = await start(await quickStandIn());
  await inbox.queue.hold();
  await inbox.groups.create('small', { members: membersOf('one'), labels: { size: 'small' } });
  await inbox.groups.create('large', {
    members: membersOf(...Array.from({ length: 1000 }, (_, index) => `m${index}`)),
  });
  const first = await inbox.groups.list();
  const pages = [first, await inbox.groups.list({ cursor: first.nextCursor })];
  expect(pages.map(({ items }) => items.map(({ id }) => id))).toEqual([['large'], ['small']]);
  await inbox.groups.cancel('large');
  expect(statesOf((await ending('large')).group)).toEqual(Array(1000).fill('canceled'));
  for (const filter of [{ state: 'open' }, { label: 'size:small' }])
    expect((await inbox.groups.list(filter)).items).toMatchObject([{ id: 'small' }]);
  expect((await inbox.groups.list({ state: 'canceled', label: 'size:small' })).items).toEqual([]);
});

test('its event obeys filters, is retried, becomes a dead letter, and is replayed', async () => {
  const { inbox, agent, ending } = await start(await quickStandIn());
  await inbox.agents.set('second', { url: agent.url });
  const got = { second: [], other: [], acme: [], globex: [], failing: [] };
  const subscribe = (name, options) =>
    inbox.subscribe(name, { 'group.*': (event) => void got[name].push(event) }, options);
  await subscribe('second', { agents: ['second'] });
  await subscribe('other', { agents: ['a'] });
  await subscribe('acme', { labels: { customer: 'acme' } });
  await subscribe('globex', { labels: { customer: 'globex' } });
  const fail = (_event, { attempt }) =>
    Promise.reject(attempt === 1 ? new Error('Again') : new NonRetryableError('No'));
  await inbox.subscribe('failing', { 'group.ended': fail }, { retry: { delayMs: 1 } });

  const members = { one: { agent: 'live', text: 'Go' }, two: { agent: 'second', text: 'Go' } };
  await inbox.groups.create('g', { members, labels: { customer: 'acme' } });
  const event = await ending('g');
  const [letter] = await until(
    async () => (await inbox.deadLetters.list()).items.at(0) && (await inbox.deadLetters.list()).items,
  );
  expect([letter.event, letter.attempts.length]).toEqual([event, 2]);
  await until(() => got.second.length + got.acme.length === 2);
  for (const name of ['second', 'other', 'acme', 'globex'])
    await inbox.subscribers.replay(name, { since: new Date(0) });
  await eventually(() =>
    expect(got).toEqual({ second: [event, event], acme: [event, event], other: [], globex: [], failing: [] }),
  );
});

test("members' results stay while their group is open or owed, and then all of it expires", async () => {
  const { inbox, agent, options, ending, storedText } = await start(
    undefined,
    {},
    { speed: 1, retentionDays: 1 / 1440 },
  );
  await inbox.subscribers.pause('app');
  const { members } = await inbox.groups.create('g', {
    members: membersOf('echo secret', 'direct', 'held'),
    data: 'secret',
  });
  const retentionPasses = async () => {
    const other = await inbox.ask('live', 'echo');
    await hurry(
      options,
      until(async () => !(await inbox.tasks.get(other))),
      20_000,
    );
  };
  await inbox.outcome(members['echo secret']);
  await retentionPasses();
  agent.release();
  await inbox.groups.get('g', { waitMs: 30_000 });
  await retentionPasses();
  await inbox.subscribers.resume('app');
  expect(Object.values((await ending('g')).group.members).map(({ text }) => text)).toEqual([
    'echo secret',
    'No task needed.',
    '100!',
  ]);
  await hurry(
    options,
    until(async () => !/secret|No task needed|:group-|:groups|changed-members/.test(await storedText())),
    20_000,
  );
});

test('erasing a label leaves nothing of its groups, open or ended, and erasing a member ends it', async () => {
  const { inbox, heard, ending, storedText } = await start();
  await inbox.subscribers.pause('app');
  const terms = { data: 'secret', labels: { customer: 'acme' } };
  await inbox.groups.create('ended secret', { members: membersOf('echo secret'), ...terms });
  await until(async () => (await inbox.subscribers.get('app')).backlog === 1);
  const open = await inbox.groups.create('open secret', { members: membersOf('ask secret'), ...terms });
  await inbox.outcome(open.members['ask secret']);
  await inbox.tasks.deleteMany({ label: 'customer:acme' });
  expect((await inbox.groups.list()).items).toEqual([]);

  const other = await inbox.groups.create('other', { members: membersOf('ask') });
  await inbox.tasks.delete(await inbox.outcome(other.members.ask));
  await inbox.subscribers.resume('app');
  expect((await ending('other')).group).toMatchObject({
    state: 'failed',
    members: { ask: { code: 'not_found' } },
  });
  expect(heard).toHaveLength(1);
  await inbox.groups.delete('other');
  expect(await inbox.groups.get('other')).toBeUndefined();
  await eventually(async () => expect((await storedText()).match(/.{0,60}(secret|:group-)/g)).toBeNull());
});
