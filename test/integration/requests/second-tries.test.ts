// A request that has failed is written once more, to note that its event is out. A second try may meet that write.
import { expect, jest, test } from '@jest/globals';
import { isSend, startAgent } from '../../support/agents.js';
import { withAgent } from '../../support/inbox.js';
import { until } from '../../support/until.js';

const FIRST_TRIES = {
  send: ({ inbox }, options?) => inbox.send('live', 'Rome', { messageId: 'm', ...options }),
  reply: ({ inbox, asked }, options?) => inbox.reply(asked, 'Rome', { messageId: 'm', ...options }),
};
const SECOND_TRIES = {
  'the same call': (again) => again(),
  'the same call with force': (again) => again({ force: true }),
  resend: (_again, { inbox }) => inbox.requests.resend('live', 'm'),
};

/** Leaves a first try waiting to emit its event, until `finish` is called. The agent takes all later messages. */
async function afterFirstTry(kind, httpStatus) {
  let refusal;
  const intercept = (request, response, next) =>
    refusal && isSend(request) ? response.sendStatus(refusal) : next();
  const service = await withAgent(await startAgent('1.x', { intercept }));
  const refuse = (status) => (refusal = status);
  const world = { ...service, refuse, asked: await service.inbox.ask('live', 'ask') };
  const { intake } = service.runtime;
  const submit = intake.submit.bind(intake);
  let release;
  jest.spyOn(intake, 'submit').mockImplementation(async (arrival) => {
    const hasEnded = /failed|unknown/.test(arrival.update.request?.status);
    if (hasEnded && !release) await new Promise((resolve) => (release = resolve));
    return submit(arrival);
  });
  refuse(httpStatus);
  const first = FIRST_TRIES[kind](world).catch(() => undefined);
  await until(() => release);
  refuse(undefined);
  const finish = () => {
    release();
    return first;
  };
  return { world, finish, again: (options) => FIRST_TRIES[kind](world, options) };
}

/** Runs `action` between the next attempt's read of its request and its write. */
function beforeNextAttempt({ runtime: { store } }, action) {
  const write = store.db.write.bind(store.db);
  const spy = jest.spyOn(store.db, 'write').mockImplementation(async (slot, commands, guards) => {
    if (commands.some(([name, key]) => name === 'HSET' && key === store.db.registry.requestParts())) {
      spy.mockRestore();
      await action();
    }
    return write(slot, commands, guards);
  });
}

const textsOf = ({ agent }) => agent.messages.map(({ text }) => text);

test.each([
  ['send', 400, 'the same call'],
  ['send', 502, 'the same call with force'],
  ['send', 400, 'resend'],
  ['reply', 400, 'the same call'],
  ['reply', 502, 'the same call with force'],
  ['reply', 502, 'resend'],
])('a %s that got a %i goes again by %s, while its event is being emitted', async (kind, status, second) => {
  const { world, finish, again } = await afterFirstTry(kind, status);
  beforeNextAttempt(world, finish);
  expect(await SECOND_TRIES[second](again, world)).toMatchObject({ messageId: 'm', status: 'answered' });
  expect(textsOf(world)).toEqual(['ask', 'Rome']);
});

test.each([
  ['send', 'the same call with force', { request: { status: 'unknown' } }],
  ['send', 'resend', { code: 'request_conflict' }],
  ['reply', 'the same call with force', { request: { status: 'unknown' } }],
  ['reply', 'resend', { code: 'request_conflict' }],
])('a %s does not go again by %s, if another caller has just tried that', async (kind, second, error) => {
  const { world, finish, again } = await afterFirstTry(kind, 502);
  await finish();
  beforeNextAttempt(world, async () => {
    world.refuse(502);
    await again({ force: true }).catch(() => undefined);
    world.refuse(undefined);
  });
  await expect(SECOND_TRIES[second](again, world)).rejects.toMatchObject(error);
  expect(textsOf(world)).toEqual(['ask']);
});
