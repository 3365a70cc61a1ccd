import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { rpcResult, statusError } from '../../src/client/answers.js';
import { AgentClient } from '../../src/client/client.js';
import { CallError } from '../../src/client/errors.js';
import { HTTP_STATUS } from '../../src/support/errors.js';
import { requestSchema } from '../../src/tasks/records.js';
import { startInbox } from '../support/inbox.js';
import { folderArchive } from '../support/storage.js';
import { eventually } from '../support/until.js';
import { check, expectRefusal, expectToFold, faultsIn, LIMIT_MS, unlessItHangs } from './check.js';
import {
  bodiesLike,
  damaged,
  inPieces,
  jsonText,
  LONG_RUNS,
  mutated,
  oddText,
  oneOf,
  withEachReplaced,
  WRONG_VALUES,
} from './inputs.js';
import { cardsAt, ERRORS, FULL_TASK, UPDATES } from './samples.js';

/** The codes that blame the agent, and the one for a call that cannot be written as its card asks. */
const CODES = [
  ...Object.keys(HTTP_STATUS).filter((code) => [502, 504].includes(HTTP_STATUS[code])),
  'invalid_input',
];

// A mutated card can name any address. So answers are made in memory, and no call leaves this process.
const HOME = 'http://agent.invalid';
const CARDS = cardsAt(HOME);

/** An inbox whose every call is answered by `agent.answer(url)`, which the test sets. */
async function startWithoutNetwork(options) {
  const service = await startInbox({ ...folderArchive().options, ...options });
  const agent = { answer: undefined };
  service.runtime.outbound.request = async (url, { body: sent = '', onLeaving }) => {
    onLeaving?.();
    const { status = 200, headers = {}, body, pieceSize = 1 << 16 } = agent.answer(url);
    const rpcId = /"id":("[^"]+")}?/.exec(sent.slice(sent.lastIndexOf('"id":')))?.[1] ?? 'null';
    const bytes = Buffer.from(Buffer.from(body).toString('latin1').replaceAll('"rpc"', rpcId), 'latin1');
    return {
      status,
      header: (name) => headers[name],
      body: ReadableStream.from(inPieces(bytes, Math.max(pieceSize, bytes.length >> 6))),
      discard: async () => {},
    };
  };
  return { ...service, agent };
}

const asRpc = (fields) => ({ jsonrpc: '2.0', id: 'rpc', ...fields });
const FAILURES = ERRORS.map((error) => asRpc({ error }));
const LIST = { tasks: [FULL_TASK], nextPageToken: 'next' };

const headers = fc.record(
  {
    'retry-after': fc.constantFrom('0', '0.0001', '1.2.3', '9'.repeat(400), 'Fri, 31 Dec 9999 23:59:59 GMT'),
    'cache-control': fc.constantFrom('no-store', `max-age=${'9'.repeat(400)}`),
    location: fc.constantFrom('/elsewhere', '//', '?%'),
  },
  { requiredKeys: [] },
);

function answersOn(binding) {
  const good = [...UPDATES, LIST].map((result) => (binding === 'JSONRPC' ? asRpc({ result }) : result));
  const event = fc.oneof(
    { weight: 5, arbitrary: mutated(good) },
    { weight: 1, arbitrary: mutated(FAILURES) },
  );
  const frames = fc
    .array(fc.tuple(fc.constantFrom('', 'event: error\n', 'event: ping\r\n', ': hello\n'), event))
    .map((events) => events.map(([head, data]) => `${head}data: ${jsonText(data)}\n\n`).join(''));
  return fc.oneof(
    fc.record({ body: bodiesLike(good) }),
    fc.record({
      status: oneOf([200, 204, 307, 400, 401, 404, 409, 429, 500, 503]),
      headers,
      body: bodiesLike(FAILURES),
    }),
    fc.record({
      headers: fc.constant({ 'content-type': 'text/event-stream' }),
      body: fc.oneof(frames, damaged(frames)),
      pieceSize: fc.integer({ min: 1, max: 500 }),
    }),
  );
}

/** An endpoint, and an answer that might come from it. */
const exchange = fc.oneof(
  ...['JSONRPC', 'HTTP+JSON'].map((binding) =>
    fc.record({
      endpoint: oneOf(['1.0', '0.3']).map((version) => ({ url: HOME, binding, version })),
      answer: answersOn(binding),
    }),
  ),
);

const PUSH_CONFIG = { id: 'p', url: `${HOME}/hook`, token: 'token' };

/** Each gives the updates that it reads. */
const CALLS = {
  async *send(client) {
    const outgoing = { messageId: 'm', parts: [{ text: 'Go' }] };
    const { update, rest = [] } = await client.send(outgoing, { mode: 'immediate' }, {});
    yield update;
    yield* rest;
  },
  async *get(client) {
    yield await client.getTask('t');
  },
  async *list(client) {
    yield* (await client.listTasks(0)).tasks;
  },
  subscribe: (client) => client.subscribe('t', { onlyIfSafe: false }),
  async *pushConfig(client) {
    if (!(await client.hasPushConfig('t', PUSH_CONFIG))) await client.setPushConfig('t', PUSH_CONFIG);
    yield* [];
  },
};

/** Makes one call to a new agent. Resolves to the code of its error, or to `read`. */
async function outcomeOf({ inbox, runtime }, config, call) {
  await inbox.agents.set('odd', config);
  const agent = { ...(await runtime.store.agents.get('odd')), updatedAt: Math.random() };
  try {
    for await (const update of CALLS[call](await AgentClient.open(runtime, agent)))
      expectToFold([update], 'response');
    return 'read';
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    expectRefusal(error, CODES);
    // A request's record shows these numbers.
    const { code, message, rpcCode, retryAfterMs } = error;
    requestSchema.shape.error.parse({ code, message, rpcCode, retryAfterMs });
    return code;
  }
}

/** Resolves to the outcomes that came up. `plan` gives an input's call, agent's config and answers. */
async function outcomesOf(runs, inputs, plan, options?) {
  const service = await startWithoutNetwork({ roles: ['api'] });
  const seen = new Set();
  const property = fc.asyncProperty(...inputs, async (...input) => {
    const { call, config, answerTo } = plan(...input);
    service.agent.answer = answerTo;
    seen.add(await outcomeOf(service, config, call));
  });
  await check(runs, property, options);
  return [...seen];
}

const TASK_ANSWER = { body: jsonText(asRpc({ result: FULL_TASK })) };

test(
  'an answer or a stream is read, or refused with a reason',
  async () => {
    const plan = ({ endpoint, answer }, call) => ({ call, config: { endpoint }, answerTo: () => answer });
    expect(await outcomesOf(700, [exchange, oneOf(Object.keys(CALLS))], plan)).toEqual(
      expect.arrayContaining(['read', 'invalid_response', 'agent_error']),
    );
  },
  LIMIT_MS,
);

test(
  'a card leads to a call, or is refused with a reason',
  async () => {
    const card = fc.record({ body: bodiesLike(CARDS), headers });
    const seen = await outcomesOf(400, [card, oneOf([200, 401])], (answer, status) => ({
      call: 'send',
      config: { url: `${HOME}/agent` },
      answerTo: ({ pathname }) => (pathname.endsWith('.json') ? answer : { ...TASK_ANSWER, status }),
    }));
    expect(seen).toEqual(expect.arrayContaining(['read', 'invalid_card', 'agent_unauthorized']));
  },
  LIMIT_MS,
);

test(
  "a token endpoint's answer is used or refused, whatever text the credentials and the address have",
  async () => {
    const grant = fc.record({
      status: oneOf([200, 200, 400, 429]),
      headers,
      body: bodiesLike([{ access_token: 'token', expires_in: 60 }]),
    });
    const text = oddText.map((odd) => `x${odd}`);
    const plan = (answer, secret, query) => ({
      call: 'get',
      config: {
        // A new client each time, since tokens are cached.
        oauth2: { tokenUrl: `${HOME}/token`, clientId: secret + randomUUID(), clientSecret: secret },
        endpoint: { url: `${HOME}/?${query.replace(/\s/g, '')}` },
      },
      answerTo: ({ pathname }) => (pathname === '/token' ? answer : TASK_ANSWER),
    });
    const examples = [
      [{ status: 400, body: 'No' }, 'secret\ud800', ''],
      [{ body: '{"access_token":"t"}' }, 'secret', '%=1'],
    ];
    expect(await outcomesOf(200, [grant, text, text], plan, { examples })).toEqual(
      expect.arrayContaining(['read', 'token_refused']),
    );
  },
  LIMIT_MS,
);

test('no field of an error or a token takes a wrong kind of value for granted', async () => {
  const service = await startWithoutNetwork({ roles: ['api'] });
  const grant = { access_token: 'token', expires_in: 60 };
  for (const wrong of WRONG_VALUES) {
    for (const body of withEachReplaced({ error: { code: 1, message: 'No', data: 1 } }, wrong))
      for (const binding of ['JSONRPC', 'HTTP+JSON'])
        for (const answer of [
          { status: 400, body },
          { body },
          { headers: { 'content-type': 'text/event-stream' }, body: `data: ${body}\n\n` },
        ]) {
          service.agent.answer = () => answer;
          const endpoint = { url: HOME, binding, version: '0.3' };
          expect(await outcomeOf(service, { endpoint }, 'send')).not.toBe('read');
        }
    for (const body of withEachReplaced(grant, wrong)) {
      service.agent.answer = () => ({ body });
      const oauth2 = { tokenUrl: HOME, clientId: randomUUID(), clientSecret: 'secret' };
      expect(await outcomeOf(service, { endpoint: { url: HOME }, oauth2 }, 'get')).not.toBe('read');
    }
  }
});

test("a long run of one character in an agent's error hangs nothing", () => {
  for (const run of LONG_RUNS)
    for (const message of [run, `task${run}`]) {
      const read = () => rpcResult({ error: { message } }, 'rpc', 'The agent');
      unlessItHangs(() => expect(read).toThrow(CallError));
      const answer = { status: 500, bytes: Buffer.from(message), header: () => undefined };
      expect(unlessItHangs(() => statusError(answer)).code).toBe('agent_error');
    }
});

test(
  'whatever the answer, a send leaves a request with an outcome, and the workers meet no fault',
  async () => {
    const { inbox, agent, logs } = await startWithoutNetwork();
    const seen = new Set();
    let round = 0;
    const property = fc.asyncProperty(exchange, async ({ endpoint, answer }) => {
      const name = `odd-${(round += 1)}`;
      agent.answer = () => answer;
      await inbox.agents.set(name, { endpoint });
      await inbox.send(name, 'Go', { messageId: 'm' }).catch((error) => expectRefusal(error, CODES));
      const request = await inbox.requests.get(name, 'm');
      expect(requestSchema.safeParse(request).error).toBeUndefined();
      seen.add(request.status);
    });
    await check(150, property);
    expect(seen).toEqual(new Set(['answered', 'failed', 'unknown']));
    await eventually(async () => expect((await inbox.overview()).queue).toMatchObject({ jobs: 0 }));
    expect(faultsIn(logs)).toEqual([]);
  },
  LIMIT_MS,
);
