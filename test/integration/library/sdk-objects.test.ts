import { randomUUID } from 'node:crypto';
import { Message, Part, SendMessageRequest } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { expect, test } from '@jest/globals';
import { questionOf, resultOf, textOf } from '../../../src/index.js';
import { startAgent } from '../../support/agents.js';
import { withAgent } from '../../support/inbox.js';
import { startFakeAgent } from '../../support/kit.js';
import { until } from '../../support/until.js';

const PARTS = [
  { text: 'Flight 214', metadata: { lang: 'en' } },
  { data: { seat: 14 } },
  { raw: 'AP8=', filename: 'ticket.bin', mediaType: 'application/octet-stream' },
  { url: 'https://example.com/map.png' },
];

test("the official SDK's tasks and messages read as the inbox's records do", async () => {
  const agent = await startFakeAgent((task) => task.ask('Which city?').then(() => PARTS));
  const client = await new ClientFactory().createFromUrl(agent.url);
  const say = (text, taskId?) =>
    client.sendMessage(
      SendMessageRequest.fromJSON({
        message: { messageId: randomUUID(), taskId, role: 'ROLE_USER', parts: [{ text }] },
      }),
    );

  const asking = await say('Book');
  expect([questionOf(asking), textOf(asking.status.message)]).toEqual(['Which city?', 'Which city?']);
  const result = { text: 'Flight 214', data: [{ seat: 14 }], files: PARTS.slice(2) };
  expect(resultOf(await say('Paris', asking.id))).toEqual(result);
  expect(resultOf(Message.fromJSON({ messageId: 'm', role: 'ROLE_AGENT', parts: PARTS }))).toEqual(result);
  expect(() => resultOf(undefined)).toThrow('task: must be a task');
});

test.each(['1.x', '0.3'])('so does the JSON of a task of SDK %s', async (version) => {
  const agent = await startAgent(version);
  const id = await agent.begin('chunks');
  expect(await until(async () => resultOf(await agent.getTask(id)).text === '100!')).toBe(true);
});

test("a send, a reply and a group take the SDK's parts", async () => {
  const agent = await startFakeAgent((task) => task.ask('Sure?'));
  const { inbox } = await withAgent(agent);
  const parts = PARTS.map((part) => Part.fromJSON(part));
  await inbox.reply(await inbox.ask('live', parts), parts);
  await inbox.groups.create('g', { members: { one: { agent: 'live', parts } } });
  await until(() => agent.messages.length === 3);
  expect(agent.messages.map((message) => message.parts)).toEqual([PARTS, PARTS, PARTS]);
  await expect(inbox.send('live', [Part.fromJSON({})])).rejects.toMatchObject({ code: 'invalid_input' });
});
