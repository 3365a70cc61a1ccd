import { expect, test } from '@jest/globals';
import { button, card, describeInBrowser, expectText, openConsole } from '../support/browser.js';
import { connect, withAgent } from '../support/inbox.js';
import { standIn, task03 } from '../support/stand-in.js';
import { until } from '../support/until.js';

const MARKUP = '<script>alert(1)</script><img src=x onerror=alert(2)>';

const text = (value) => ({ kind: 'text', text: value });
const data = (value, metadata?) => ({ kind: 'data', data: value, metadata });
const says = (...parts) => ({
  kind: 'message',
  messageId: JSON.stringify(parts).length + 'q',
  role: 'agent',
  parts,
});
const asks = (...parts) => ({ status: { state: 'input-required', message: says(...parts) } });
const adkCall = (id, name, args) => data({ id, name, args }, { adk_type: 'function_call' });
const confirmation = (id, args) =>
  adkCall(id, 'adk_request_confirmation', {
    originalFunctionCall: { name: 'pay', args },
    toolConfirmation: {},
  });

/** An agent that has begun a task for each of `questions`, in order. An answer ends its task, or leads to `next`. */
async function asking(questions, { next, ...options } = {}) {
  const [tasks, answers] = [{}, {}];
  const agent = await standIn({
    send: ({ message: { taskId, parts } }) => {
      const id = taskId ?? parts[0].text;
      if (taskId) answers[id] = parts;
      return (tasks[id] = { ...task03(id, 'completed'), ...(taskId ? next : questions[id]) });
    },
    get: ({ id }) => tasks[id],
  });
  const service = await withAgent(agent, {}, options);
  const worker = options.roles && (await connect(service.options));
  await worker?.startWorkers();
  for (const id of Object.keys(questions)) await service.inbox.waitFor(await service.inbox.send('live', id));
  await worker?.close();
  const open = async (id) => (await openConsole(service, `/agents/live/tasks/${id}`)).page;
  return { ...service, open, answerTo: (id) => until(() => answers[id]), answers };
}

describeInBrowser('answering agents in the console', () => {
  test('questions are listed by their wait, each with its wording, and "next" leads through them', async () => {
    const waiting = { status: { state: 'input-required' } };
    const service = await asking({
      words: asks(text('Which city?')),
      asData: asks(data({ question: 'Which seat?', rows: [1, 2] })),
      inArtifact: { ...waiting, artifacts: [{ artifactId: 'out', parts: [text('Is this draft right?')] }] },
      inHistory: { ...waiting, history: [says(text('Which day?'))] },
    });
    const { page } = await openConsole(service, '/questions');
    const wordings = ['Which city?', 'Which seat?', 'Is this draft right?', 'Which day?'];
    await expectText(page.locator('tbody'), 'Which day?');
    expect(await page.locator('tbody a.title').allInnerTexts()).toEqual(wordings);

    await page.getByRole('link', { name: 'Which city?' }).click();
    for (const wording of wordings) {
      await expectText(card(page, 'The agent asks'), wording);
      await page.getByLabel('Your answer').fill(wording === 'Which seat?' ? '{"row": 2}' : 'Fine');
      await button(page, 'Send answer').click();
      if (wording !== 'Which day?') await page.getByRole('link', { name: 'Next question' }).click();
    }
    await page.getByRole('link', { name: 'No other question is open' }).click();
    await expectText(page.getByRole('main'), 'No open questions');
    expect(service.answers).toEqual({
      words: [text('Fine')],
      asData: [data({ row: 2 })],
      inArtifact: [text('Fine')],
      inHistory: [text('Fine')],
    });
  });

  test('an approval shows all of its call, and takes Approve or Reject', async () => {
    const lines = Array.from({ length: 150 }, (_, index) => `Item ${index}`);
    const args = {
      items: lines.map((name) => ({ name, price: 7, currency: 'EUR', count: 1 })),
      invoice: [...lines, 'Total: 1,050'].join('\n'),
    };
    const { open, answerTo } = await asking({
      yes: asks(confirmation('c', args)),
      no: asks(confirmation('c', {})),
    });
    const page = await open('yes');
    const question = card(page, 'The agent needs a decision');
    await expectText(question, 'Approve pay?', '"name": "Item 149"', 'Item 149 Total: 1,050');
    const cut = await question
      .locator('.text, pre')
      .evaluateAll((all) => all.filter((each) => each.scrollHeight > each.clientHeight + 1).length);
    expect([cut, await page.getByLabel('Your answer').count()]).toEqual([0, 0]);

    await button(page, 'Approve').click();
    await page.getByRole('link', { name: 'Next question' }).click();
    await button(page, 'Reject').click();
    expect([(await answerTo('yes'))[0].data.response, (await answerTo('no'))[0].data.response]).toEqual([
      { confirmed: true },
      { confirmed: false },
    ]);
  });

  test('a decision that takes the place of another is not one click away', async () => {
    const next = asks(confirmation('second', { amount: 9000 }));
    const { open, inbox } = await asking({ t: asks(confirmation('first', { amount: 9 })) }, { next });
    const page = await open('t');
    await button(page, 'Approve').waitFor();
    await inbox.reply({ agent: 'live', taskId: 't' }, { approve: true });
    await expectText(card(page, 'The agent needs a decision'), '9000', 'The question has changed');
    expect(await button(page, 'Approve').count()).toBe(0);
    await button(page, 'Decide on this one').click();
    await button(page, 'Approve').waitFor();
  });

  test('a schema becomes a form whose answer has its types, and bad JSON is not sent', async () => {
    const properties = {
      city: { type: 'string', title: 'City' },
      nights: { type: 'integer', title: 'Nights', default: 2 },
      room: { enum: ['single', 'double'], title: 'Room' },
      breakfast: { type: 'boolean', title: 'Breakfast' },
      note: { anyOf: [{ type: 'string' }, { type: 'null' }], title: 'Note' },
      guests: { type: 'array', title: 'Guests' },
    };
    const schema = { type: 'object', properties, required: ['city', 'breakfast'] };
    const { open, answerTo, answers } = await asking({
      form: asks(
        data({
          type: 'form',
          form: schema,
          form_data: { city: 'Rome' },
          price: '90 EUR',
          instructions: 'Your stay',
        }),
      ),
      tool: asks(
        adkCall('c', 'adk_request_input', {
          message: 'Where?',
          response_schema: { properties: { city: properties.city } },
        }),
      ),
      two: asks(adkCall('a', 'ask', { question: 'From?' }), adkCall('b', 'ask', { question: 'To?' })),
    });
    const page = await open('form');
    await expectText(card(page, 'The agent asks'), 'Your stay price 90 EUR', 'Note (optional)');
    await page.getByLabel('Room').selectOption('double');
    await page.getByLabel('Breakfast').selectOption('No');
    await page.getByLabel('Guests').fill('["Ada"');
    await button(page, 'Send answer').click();
    await expectText(page.getByRole('alert'), 'Guests: is not valid JSON');
    await page.getByLabel('Guests').fill('["Ada"]');
    const expected = { city: 'Rome', nights: 2, room: 'double', breakfast: false, guests: ['Ada'] };
    await button(page, 'JSON').click();
    expect([JSON.parse(await page.getByLabel('Your answer').inputValue()), answers]).toEqual([expected, {}]);
    await button(page, 'Form').click();
    await button(page, 'Send answer').click();
    expect(await answerTo('form')).toEqual([data(expected)]);

    await page.getByRole('link', { name: 'Next question' }).click();
    await page.getByLabel('City').fill('Oslo');
    await button(page, 'Send answer').click();
    expect((await answerTo('tool'))[0].data).toEqual({
      id: 'c',
      name: 'adk_request_input',
      response: { city: 'Oslo' },
    });

    await page.getByRole('link', { name: 'Next question' }).click();
    await page.getByLabel('From?').fill('Oslo');
    await page.getByLabel('To?').fill('Rome');
    await button(page, 'Send answer').click();
    expect((await answerTo('two')).map(({ data: { id, response } }) => [id, response.result])).toEqual([
      ['a', 'Oslo'],
      ['b', 'Rome'],
    ]);
  });

  test('a sign-in link is a link, and markup and other links stay harmless in questions and forms', async () => {
    const names = ['requestSubmit', 'closest', '__proto__'];
    const properties = Object.fromEntries([
      ...names.map((name) => [name, { type: 'string', description: MARKUP }]),
      ['pick', { title: MARKUP, enum: [MARKUP] }],
    ]);
    const signIn = says(
      text(
        `Sign in at https://id.example/a?b=1. Not javascript:alert(1) or [here](data:text/html,x) ${MARKUP}`,
      ),
      data({ auth: { uri: 'https://id.example/oauth', other: 'javascript:alert(1)' } }),
    );
    const service = await asking({
      auth: { status: { state: 'auth-required', message: signIn } },
      call: asks(confirmation('c', { [MARKUP]: MARKUP })),
      form: asks(data({ message: MARKUP, schema: { properties } })),
    });
    const { page } = await openConsole(service, '/questions');
    const expectOnlyText = async (locator, links) => {
      await expectText(locator, MARKUP);
      const found = await locator.locator('a[target]').evaluateAll((all) => all.map(({ href }) => href));
      expect([await page.locator('main script, main img').count(), [...new Set(found)]]).toEqual([0, links]);
    };
    await expectOnlyText(page.locator('tbody'), []);
    await page.goto('/console/agents/live/tasks/auth');
    await expectOnlyText(page.locator('.question'), ['https://id.example/a?b=1', 'https://id.example/oauth']);
    for (const id of ['call', 'form']) {
      await page.goto(`/console/agents/live/tasks/${id}`);
      await expectOnlyText(page.locator('.question'), []);
    }
    for (const name of names) await page.getByLabel(name).fill('typed');
    await page.keyboard.press('Control+Enter');
    expect(Object.keys((await service.answerTo('form'))[0].data)).toEqual(
      expect.arrayContaining(names.slice(0, 2)),
    );
  });

  test('with no worker, it says so, and does not offer an answered question again', async () => {
    const { open } = await asking({ t: asks(text('Which city?')) }, { roles: ['ingest', 'api'] });
    const page = await open('t');
    await expectText(page.getByRole('banner'), 'No worker');
    await page.getByLabel('Your answer').fill('Paris');
    await button(page, 'Send answer').click();
    await expectText(page.getByRole('main'), 'Your answer was sent');
    await page.reload();
    await expectText(page.getByRole('main'), 'No worker is running', 'has been answered: “Paris”');
    expect(await page.getByLabel('Your answer').count()).toBe(0);
    await page.getByRole('link', { name: 'Questions' }).click();
    await expectText(page.getByRole('main'), 'No open questions');
  });
});
