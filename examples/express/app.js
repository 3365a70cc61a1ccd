// The whole inbox inside an Express application of your own: no other process but Redis.
// Usage: node app.js <agent URL>, then POST { "text": "…" } to /orders.
import { createInbox, resultOf } from 'a2a-inbox';
import express from 'express';

const port = Number(process.env.PORT ?? 3000);
const inbox = await createInbox({ publicUrl: process.env.PUBLIC_URL ?? `http://127.0.0.1:${port}/inbox` });
await inbox.agents.set('writer', { url: process.argv[2] });
await inbox.startWorkers();

const app = express();
// Before any body parser, so that a push is verified before it is read.
app.use('/inbox', inbox.router());
app.use(express.json());

app.post('/orders', async (request, response) => {
  const { taskId } = await inbox.send('writer', request.body.text);
  response.status(202).json({ taskId });
});

app.get('/orders/:taskId', async (request, response) => {
  const task = await inbox.tasks.get({ agent: 'writer', taskId: request.params.taskId });
  if (task) response.json({ state: task.state, result: resultOf(task).text });
  else response.sendStatus(404);
});

const server = app.listen(port, '127.0.0.1', () => console.log(`Listening on port ${port}`));
process.once('SIGINT', () => server.close(() => void inbox.close()));
