// Your own A2A client, with the inbox's webhook. It needs a running inbox, and the agent's URL as its argument.
import { SendMessageRequest } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { createInbox, resultOf } from 'a2a-inbox';

const inbox = await createInbox<{ orderId: number }>();
await inbox.agents.set('writer');
await inbox.subscribe('orders', {
  'task.completed': ({ task, data }) => console.log(`Order ${data?.orderId} is done:`, resultOf(task).text),
});

const client = await new ClientFactory().createFromUrl(process.argv[2] as string);
const { message } = SendMessageRequest.fromJSON({
  message: { messageId: crypto.randomUUID(), role: 'ROLE_USER', parts: [{ text: 'Write a report' }] },
});
const { pushNotificationConfig } = await inbox.webhooks.create('writer', { data: { orderId: 7 } });
await client.sendMessage({
  tenant: '',
  message,
  metadata: {},
  configuration: {
    taskPushNotificationConfig: pushNotificationConfig,
    returnImmediately: true,
    acceptedOutputModes: [],
  },
});
process.once('SIGINT', () => void inbox.close());
