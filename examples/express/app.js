// The plain job in one file: hand an order to an agent, answer at once, and act on the result when it comes.
// The whole inbox runs inside this Express application, with no other process but Redis.
// Usage: node app.js <agent URL>, then POST { "orderId": 7, "text": "…" } to /orders.
import { createInbox, resultOf, textOf } from 'a2a-inbox';
import express from 'express';

const port = Number(process.env.PORT ?? 3000);
const inbox = await createInbox({ publicUrl: process.env.PUBLIC_URL ?? `http://127.0.0.1:${port}/inbox` });
await inbox.agents.set('writer', { url: process.argv[2] });
await inbox.subscribe('orders', {
  'task.completed': ({ task, data }) => console.log(`Order ${data.orderId} is done: ${resultOf(task).text}`),
  'task.failed': ({ status, data }) => console.log(`Order ${data.orderId} failed: ${textOf(status.message)}`),
});
await inbox.startWorkers();

const app = express();
// Before any body parser, so that a push is verified before it is read.
app.use('/inbox', inbox.router());
app.use(express.json());

app.post('/orders', async (request, response) => {
  const { orderId, text } = request.body ?? {};
  if (!orderId || !text) return void response.status(400).json({ error: 'Give an orderId and a text' });
  // The same order again has the same messageId, and so starts no second task.
  const { taskId } = await inbox.send('writer', text, { messageId: `order-${orderId}`, data: { orderId } });
  response.status(202).json({ taskId });
});

app.get('/orders/:taskId', async (request, response) => {
  const task = await inbox.tasks.get({ agent: 'writer', taskId: request.params.taskId });
  if (task) response.json({ state: task.state, result: resultOf(task).text });
  else response.sendStatus(404);
});

const server = app.listen(port, '127.0.0.1', () => console.log(`Listening on port ${port}`));
process.once('SIGINT', () => server.close(() => void inbox.close()));
