import { describe, expect, test } from '@jest/globals';
import { textOf } from '../../../src/index.js';
import { isSend, refusePushConfig, SDKS, startAgent } from '../../support/agents.js';
import { withAgent } from '../../support/inbox.js';
import { textsOf, typesOf } from '../../support/pushes.js';
import { eventually, until } from '../../support/until.js';

const UUID = /^[\da-f-]{36}$/;

describe.each(SDKS)('an agent on SDK %s', (sdk) => {
  describe.each(['JSONRPC', 'HTTP+JSON'])('over %s', (binding) => {
    test('a task runs to a confirmed end', async () => {
      const { inbox, agent, eventsOf } = await withAgent(await startAgent(sdk, { binding }), {
        headers: { 'x-api-key': 'key' },
      });
      const sent = await inbox.send('live', 'chunks', { data: { orderId: 7 }, labels: { batch: 'q1' } });
      expect(sent).toMatchObject({
        agent: 'live',
        status: 'answered',
        rpcId: expect.stringMatching(UUID),
        taskId: expect.any(String),
      });

      const task = await inbox.waitFor(sent);
      expect(task).toMatchObject({
        state: 'completed',
        confirmed: true,
        contextId: sent.contextId,
        data: { orderId: 7 },
        labels: { batch: 'q1' },
      });
      expect([textsOf(task), textOf(task.history[0])]).toEqual([{ out: '100!' }, 'chunks']);
      expect((await eventsOf(sent)).map(({ data }) => data.orderId)).not.toContain(undefined);
      expect(await inbox.requests.get('live', sent.rpcId)).toEqual(
        await inbox.requests.get('live', sent.messageId),
      );
      await until(async () => (await inbox.agents.get('live')).stats.lastPushAt);

      expect(
        agent.calls.filter(({ headers }) => !headers['a2a-version'] || headers['x-api-key'] !== 'key'),
      ).toEqual([]);
      expect(JSON.stringify(agent.calls.map(({ body }) => body))).not.toMatch(/orderId|batch/);
    });

    test('a direct answer is on the request, and is an event', async () => {
      const { inbox } = await withAgent(await startAgent(sdk, { binding }));
      const events = [];
      await inbox.subscribe('app', { 'message.received': (event) => events.push(event) });
      const sent = await inbox.send('live', 'direct', { data: 7 });
      expect([sent.status, sent.taskId, textOf(sent.message)]).toEqual([
        'answered',
        undefined,
        'No task needed.',
      ]);
      await expect(inbox.waitFor(sent)).rejects.toMatchObject({ code: 'direct_message', request: sent });
      expect(await until(() => events[0])).toMatchObject({
        source: 'response',
        data: 7,
        message: sent.message,
      });
    });

    test('a task can be canceled, and one that the agent does not know cannot', async () => {
      const { inbox } = await withAgent(await startAgent(sdk, { binding }));
      const sent = await inbox.send('live', 'held');
      await inbox.cancel(sent);
      expect(await inbox.waitFor(sent)).toMatchObject({ state: 'canceled', confirmed: true });
      await expect(inbox.sync({ agent: 'live', taskId: 'nothing' })).rejects.toMatchObject({
        code: 'agent_task_not_found',
      });
    });
  });

  test('waitFor follows each turn, and a question takes one answer', async () => {
    const { inbox, agent, eventsOf } = await withAgent(await startAgent(sdk));
    const sent = await inbox.send('live', 'ask');
    const asking = await inbox.waitFor(sent);
    const question = (await eventsOf(sent)).at(-1);
    expect([asking.state, asking.openQuestion]).toEqual(['input-required', question.id]);

    const replies = await Promise.all([1, 2, 3].map(() => inbox.reply(question, 'Paris')));
    expect(new Set(replies.map(({ messageId }) => messageId)).size).toBe(1);
    expect(replies[0]).toMatchObject({
      taskId: sent.taskId,
      contextId: sent.contextId,
      inReplyTo: question.id,
    });
    await expect(inbox.reply(question, 'Rome')).rejects.toMatchObject({ code: 'question_answered' });
    const again = await inbox.waitFor(replies[0]);
    expect(again.openQuestion).toEqual(expect.not.stringMatching(question.id));
    expect((await inbox.reply(question, 'Paris')).messageId).toBe(replies[0].messageId);
    await expect(inbox.reply(sent, 'Rome', { inReplyTo: 'evt_other_1' })).rejects.toMatchObject({
      code: 'question_closed',
    });

    const task = await inbox.waitFor(await inbox.reply(again, 'Paris'));
    expect(textsOf(task)).toEqual({ out: 'Paris and Paris' });
    await expect(inbox.reply(sent, 'More')).rejects.toMatchObject({
      code: 'task_ended',
      message: expect.stringContaining('refine'),
    });
    expect(agent.messages.map(({ text }) => text)).toEqual(['ask', 'Paris', 'Paris']);
    expect((await inbox.tasks.requests(sent)).items.map(textOf)).toEqual(['ask', 'Paris', 'Paris']);
    expect(
      agent.calls.filter(isSend).filter(({ body }) => JSON.stringify(body).includes('/webhooks/')),
    ).toHaveLength(1);
  });

  test('a replying handler that runs twice sends one reply, and one that is too late is not retried', async () => {
    const { inbox, agent } = await withAgent(await startAgent(sdk));
    const replyThenFail = async (event, { attempt, inbox: own }) => {
      await own.reply(event, 'Paris');
      if (attempt === 1) throw new Error('Crashed after replying');
    };
    await inbox.subscribe('app', { 'task.input-required': replyThenFail }, { retry: { delayMs: 1 } });
    await inbox.subscribe('late', { 'task.input-required': (event) => inbox.reply(event, 'Rome') });
    await inbox.subscribers.pause('late');
    const sent = await inbox.send('live', 'ask');
    await until(
      async () =>
        (await inbox.tasks.get(sent)).confirmed && (await inbox.subscribers.get('app')).backlog === 0,
    );
    expect(agent.messages.map(({ text }) => text)).toEqual(['ask', 'Paris', 'Paris']);

    await inbox.subscribers.resume('late');
    await eventually(async () =>
      expect((await inbox.deadLetters.list()).items.map(({ attempts }) => attempts.length)).toEqual([1, 1]),
    );
  });

  test('a refinement is a new task in the same context, with a new version of the artifact', async () => {
    const { inbox, agent } = await withAgent(await startAgent(sdk));
    const first = await inbox.waitFor(
      await inbox.send('live', 'Write it', { data: 7, labels: { batch: 'q1' } }),
    );
    const part = { text: 'Shorter', metadata: { artifactId: first.artifacts[0].artifactId } };
    const second = await inbox.waitFor(await inbox.refine(first, [part]));

    expect(second).toMatchObject({
      contextId: first.contextId,
      referenceTaskIds: [first.taskId],
      data: 7,
      labels: { batch: 'q1' },
    });
    expect(second.taskId).not.toBe(first.taskId);
    expect(agent.messages[1]).toMatchObject({
      referenceTaskIds: [first.taskId],
      parts: [{ metadata: part.metadata }],
    });
    const context = await inbox.contexts.get(first);
    expect(context.tasks).toEqual([first, second]);
    expect(context.artifacts).toEqual([
      {
        name: 'report',
        versions: [first, second].map(({ taskId, artifacts }) => ({
          taskId,
          artifactId: artifacts[0].artifactId,
        })),
      },
    ]);
  });

  test('four concurrent sends of one messageId reach the agent once', async () => {
    const { inbox, agent } = await withAgent(await startAgent(sdk));
    const sends = await Promise.all(
      [1, 2, 3, 4].map(() => inbox.send('live', 'chunks', { messageId: 'once' })),
    );
    expect(sends).toEqual(sends.map(() => sends[0]));
    await expect(inbox.send('live', 'other', { messageId: 'once' })).rejects.toMatchObject({
      code: 'message_conflict',
    });
    expect(agent.calls.filter(isSend).map(({ body }) => body.id)).toEqual([sends[0].rpcId]);
  });

  test('a push that beats the response binds the request', async () => {
    let respond;
    const holdResponse = (request, response, next) => {
      const json = response.json.bind(response);
      if (isSend(request)) response.json = (body) => (respond = () => json(body));
      next();
    };
    const { inbox } = await withAgent(await startAgent(sdk, { intercept: holdResponse }));
    const sending = inbox.send('live', 'chunks', { messageId: 'm', data: 7 });
    const bound = await until(async () =>
      [await inbox.requests.get('live', 'm')].find((request) => request?.status === 'answered'),
    );
    expect(await inbox.waitFor(bound)).toMatchObject({ state: 'completed', data: 7 });
    respond();
    expect(await sending).toEqual(bound);
  });

  test('when the response never comes, nothing is resent, and a push binds the request', async () => {
    let proceed;
    const dropResponse = (request, response, next) =>
      isSend(request) ? ((proceed = next), request.socket.destroy()) : next();
    const { inbox, agent } = await withAgent(await startAgent(sdk, { intercept: dropResponse }));
    const events = [];
    await inbox.subscribe('app', { 'request.*': (event) => events.push(event) });
    const send = () => inbox.send('live', 'chunks', { messageId: 'm', data: 7 });
    const error = await send().catch((thrown) => thrown);
    expect(error).toMatchObject({
      name: 'RequestError',
      code: 'outcome_unknown',
      request: { status: 'unknown' },
    });
    await expect(send()).rejects.toMatchObject({ request: error.request });
    expect(await until(() => events[0])).toMatchObject({
      type: 'request.unknown',
      data: 7,
      request: error.request,
    });

    proceed();
    expect(await inbox.waitFor(error.request)).toMatchObject({ state: 'completed', data: 7 });
    expect(await send()).toEqual(expect.not.objectContaining({ error: expect.anything() }));
    expect(agent.calls.filter(isSend)).toHaveLength(1);
  });

  test('an agent with no push capability works through the same calls', async () => {
    const { inbox, eventsOf } = await withAgent(await startAgent(sdk, { push: false }), { pollAfterMs: 100 });
    const sent = await inbox.send('live', 'ask');
    await inbox.waitFor(sent);
    const again = await inbox.waitFor(await inbox.reply(sent, 'Paris'));
    const task = await inbox.waitFor(await inbox.reply(again, 'Rome'));
    expect(task).toMatchObject({
      confirmed: true,
      push: { mode: 'polling', reason: expect.stringContaining('pushNotifications') },
    });
    expect(textsOf(task)).toEqual({ out: 'Paris and Rome' });
    expect(typesOf(await eventsOf(sent)).filter((type) => type === 'task.input-required')).toHaveLength(2);
    expect((await inbox.webhooks.list('live')).items).toEqual([]);
  });

  test('an agent that ignores the inline push config gets it in a call of its own', async () => {
    const ignoreConfig = (request, _, next) => {
      if (isSend(request)) request.body.params.configuration = { blocking: false, returnImmediately: true };
      next();
    };
    const { inbox, agent, eventsOf } = await withAgent(await startAgent(sdk, { intercept: ignoreConfig }), {
      pollAfterMs: 3_600_000,
    });
    const sent = await inbox.send('live', 'held');
    await until(async () => (await inbox.tasks.get(sent)).state === 'working');
    agent.release();
    expect((await inbox.waitFor(sent)).push).toEqual({
      mode: 'registered',
      reason: expect.stringContaining('ignored'),
    });
    await until(async () => (await inbox.agents.get('live')).stats.lastPushAt);
    expect((await eventsOf(sent)).at(-1).type).toBe('task.completed');
  });

  test('an agent that refuses the push config is sent the message without it, and polled', async () => {
    const { inbox, agent } = await withAgent(await startAgent(sdk, { intercept: refusePushConfig }));
    const task = await inbox.waitFor(await inbox.send('live', 'chunks'));
    expect(task).toMatchObject({
      state: 'completed',
      push: { mode: 'polling', reason: expect.stringContaining('URL is private') },
    });
    expect(agent.messages).toHaveLength(1);
  });

  test('watch takes over a task that was begun elsewhere, with one webhook however often it is called', async () => {
    const { inbox, agent } = await withAgent(await startAgent(sdk), { pollAfterMs: 3_600_000 });
    const ref = { agent: 'live', taskId: await agent.begin('held') };
    await inbox.watch(ref, { labels: { from: 'elsewhere' } });
    expect(await inbox.watch(ref)).toMatchObject({
      state: 'working',
      labels: { from: 'elsewhere' },
      push: { mode: 'registered' },
    });
    agent.release();
    expect(textsOf(await inbox.waitFor(ref))).toEqual({ out: '100!' });

    await expect(inbox.watch({ agent: 'live', taskId: 'nothing' })).rejects.toMatchObject({
      code: 'agent_task_not_found',
    });
    expect((await inbox.webhooks.list('live')).items).toMatchObject([{ taskId: ref.taskId }]);
    expect((await inbox.tasks.list()).items).toHaveLength(1);
  });
});
