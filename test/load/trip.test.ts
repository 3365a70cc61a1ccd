import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { isSend, startAgent } from '../support/agents.js';
import { hurry, moveClock } from '../support/clock.js';
import { read } from '../support/docs.js';
import { connect, envFor, freshOptions } from '../support/inbox.js';
import { launch, ROOT } from '../support/processes.js';
import { eventually, until } from '../support/until.js';

const CITIES = Array.from({ length: 40 }, (_, index) => `City${index}`);
const KILLS = 10;
/** In every fourth city the tour fails, while the hotel is still at work. */
const isAborted = (city) => CITIES.indexOf(city) % 4 === 0;

/** Its answers to sends come late, so that kills meet calls which it has begun to work on. */
async function startTravelAgent() {
  const orders = new Map();
  const scripts = {
    async Book(turn) {
      const order = turn.answers.length === 0 ? turn.text : orders.get(turn.taskId);
      const [, what, city] = /^Book a (\w+) in (\w+)/.exec(order);
      orders.set(turn.taskId, order);
      if (what === 'hotel' && turn.answers.length === 0)
        return turn.status('input-required', `90 EUR in ${city}?`);
      if (what === 'tour' && isAborted(city)) return turn.status('failed', 'Sold out');
      if (what === 'hotel' && isAborted(city)) return turn.released;
      await turn.stream('out', [`${what} `, city]);
      await turn.status('completed');
    },
  };
  const intercept = (request, response, next) => {
    const answer = response.json.bind(response);
    if (isSend(request)) response.json = (body) => sleep(100).then(() => answer(body));
    next();
  };
  return { ...(await startAgent('1.x', { scripts, intercept })), orders };
}

test('the example is short', () => expect(read('examples/trip/app.js').split('\n').length).toBeLessThan(60));

test('forty trips end once each through ten kills of their only process', async () => {
  const [agent, options] = [await startTravelAgent(), await freshOptions({ speed: 1 })];
  const inbox = await connect(options);
  const endings = new Map();
  await inbox.subscribe('audit', { 'group.ended': (event) => void endings.set(event.id, event) });
  const apps = [];
  const startApp = () =>
    apps.push(
      launch(process.execPath, [`${ROOT}examples/trip/app.js`, agent.url, ...CITIES], {
        env: envFor(options),
      }),
    );
  const hasArrived = ({ messageId }) =>
    agent.calls.some(({ body }) => body?.params?.message?.messageId === messageId);
  const unknown = async () => (await inbox.requests.list('travel', { status: 'unknown' })).items;
  let resent = 0;
  /** What a person would do, after asking the agent's owner. */
  const resendThoseThatNeverArrived = async () => {
    for (const request of await unknown())
      if (!hasArrived(request) && request.cancelRequestedAt === undefined)
        await inbox.requests.resend('travel', request.messageId).then(
          () => (resent += 1),
          () => {},
        );
  };

  for (let kill = 1; kill <= KILLS; kill += 1) {
    // The trips take about 150 messages, and the kills are spread over them.
    const goal = Math.max(agent.messages.length + 1, 12 * kill);
    startApp();
    await until(async () => agent.messages.length >= goal || (await resendThoseThatNeverArrived()));
    await apps.at(-1).stop('SIGKILL');
    // Far enough for its leases to run out, and for its open calls to count as unanswered.
    await moveClock(options, 35_000);
  }
  startApp();
  const summaries = () => new Set(apps.flatMap(({ stdout }) => stdout.match(/^Trip to .*/gm) ?? []));
  await hurry(
    options,
    until(async () => (await resendThoseThatNeverArrived(), summaries().size >= CITIES.length)),
    250,
  );

  expect([...summaries()].sort()).toEqual(
    CITIES.map((city) =>
      isAborted(city)
        ? `Trip to ${city} aborted: Sold out`
        : `Trip to ${city}: flight ${city}; hotel ${city}; tour ${city}`,
    ).sort(),
  );
  const groups = (await inbox.groups.list({ limit: 1000 })).items.map(({ id }) => id).sort();
  expect(groups).toHaveLength(2 * CITIES.length);
  await eventually(() => expect([...endings.values()].map(({ group }) => group.id).sort()).toEqual(groups));

  const booked = [...agent.orders.values()];
  expect(booked).toEqual([...new Set(booked)]);
  const messageIds = agent.messages.map(({ messageId }) => messageId);
  expect(messageIds).toEqual([...new Set(messageIds)]);
  await hurry(
    options,
    eventually(async () => {
      for (const [taskId, order] of agent.orders)
        expect(`${order} ${(await agent.getTask(taskId)).status.state}`).toMatch(/COMPLETED|FAILED|CANCELED/);
      expect((await unknown()).filter((request) => hasArrived(request) && !request.inReplyTo)).toEqual([]);
    }),
  );
  const found = apps
    .flatMap((app) => app.logs())
    .filter(({ msg }) => msg === 'Found the task of an unknown request');
  expect(found.length).toBeGreaterThan(0);
  console.info(
    `${found.length} unknown requests were found, and ${resent} that had never arrived were sent again.`,
  );
});
