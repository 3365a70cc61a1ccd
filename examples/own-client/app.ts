// Your own A2A client, with the inbox's webhook. It needs a running inbox, and the agent's URL as its argument.
import { SendMessageRequest } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { createInbox, resultOf } from 'a2a-inbox';

const inbox = await createInbox<{ orderId: number }>();
await inbox.agents.set('writer', { url: process.argv[2] });
await inbox.subscribe('orders', {
  'task.completed': ({ task, data }) => console.log(`Order ${data?.orderId} is done:`, resultOf(task).text),
  'webhook.overdue': ({ data }) => console.log(`Order ${data?.orderId} was never heard of`),
});

const client = await new ClientFactory().createFromUrl(process.argv[2] as string);
const { message } = SendMessageRequest.fromJSON({
  message: { messageId: crypto.randomUUID(), role: 'ROLE_USER', parts: [{ text: 'Write a report' }] },
});
const webhook = await inbox.webhooks.create('writer', { data: { orderId: 7 }, deadlineMs: 3_600_000 });
const task = await client.sendMessage({
  tenant: '',
  message,
  metadata: {},
  configuration: {
    taskPushNotificationConfig: webhook.pushNotificationConfig,
    returnImmediately: true,
    acceptedOutputModes: [],
  },
});
// From here on the inbox polls for the task too, so it is not lost if no push arrives.
if ('id' in task) await inbox.watch({ agent: 'writer', taskId: task.id }, { webhookId: webhook.id });
process.once('SIGINT', () => void inbox.close());
