// A TypeScript application beside a running inbox: it starts a task, answers its questions and takes the result.
// Usage: npx jiti app.ts <agent URL> <message>
import { createInbox, questionOf, resultOf, textOf, type Handlers } from 'a2a-inbox';

interface Order {
  orderId: number;
}

const handlers: Handlers<Order> = {
  'task.input-required': async (event, { inbox }) => {
    console.log(`The agent asks: ${questionOf(event)}`);
    await inbox.reply(event, 'Paris');
  },
  // An event can come twice. Its id never changes, so real work uses that as an idempotency key.
  'task.completed': ({ task, data }) => {
    console.log(`Order ${data?.orderId} is done: ${resultOf(task).text}`);
  },
  'task.failed': ({ status, data }) => {
    console.log(`Order ${data?.orderId} failed: ${textOf(status.message)}`);
  },
};

const [url, message = 'Book me a flight'] = process.argv.slice(2);
const inbox = await createInbox<Order>();
process.once('SIGINT', () => void inbox.close());

await inbox.subscribe('orders', handlers);
await inbox.agents.set('travel', { url });
await inbox.send('travel', message, { data: { orderId: 7 } });
console.log('Sent. Ctrl-C stops; events then wait for the next start.');
