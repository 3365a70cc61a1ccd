// An application for several customers, beside a running inbox. Each has its own key for the agent, sees only its
// own jobs, is reminded of a question, and can have all its data erased.
// Usage: node app.js <agent URL>, then open it and sign in as "acme" with the password "acme-password".
import { createInbox, InboxError, questionOf } from 'a2a-inbox';
import express from 'express';

// Yours come from your database.
const customers = [
  { name: 'acme', password: 'acme-password', agentKey: 'key-of-acme' },
  { name: 'globex', password: 'globex-password', agentKey: 'key-of-globex' },
];
const REMIND_MS = Number(process.env.REMIND_MS ?? 86_400_000);
const CANCEL_MS = Number(process.env.CANCEL_MS ?? 2 * 86_400_000);

const inbox = await createInbox();
await inbox.agents.set('writer', { url: process.argv[2] });

await inbox.subscribe(
  'reminders',
  {
    async 'task.overdue'({ task, labels, data }) {
      if (!task.openQuestion || !task.overdueAt) return;
      if (data?.remindedOf === task.openQuestion) return inbox.cancel(task);
      console.log(`Reminder for ${labels.customer}: ${JSON.stringify(questionOf(task))}`);
      await inbox.tasks.update(task, { data: { remindedOf: task.openQuestion }, inputDeadlineMs: CANCEL_MS });
    },
  },
  { agents: ['writer'] },
);

const app = express();

app.use((request, response, next) => {
  const isSignedIn = ({ name, password }) =>
    request.get('authorization') === `Basic ${btoa(`${name}:${password}`)}`;
  response.locals.customer = customers.find(isSignedIn);
  if (response.locals.customer) next();
  else response.set('www-authenticate', 'Basic').sendStatus(401);
});
app.use(express.json());

app.param('taskId', async (_request, response, next, taskId) => {
  response.locals.task = await inbox.tasks.get({ agent: 'writer', taskId }, { content: false });
  if (response.locals.task?.labels.customer === response.locals.customer.name) next();
  else response.sendStatus(404);
});

app.get('/', (_request, response) => response.sendFile('page.html', { root: import.meta.dirname }));

app.post('/jobs', async (request, response) => {
  const { name, agentKey } = response.locals.customer;
  const { taskId } = await inbox.send('writer', request.body?.text ?? '', {
    labels: { customer: name },
    headers: { authorization: `Bearer ${agentKey}` },
    inputDeadlineMs: REMIND_MS,
  });
  response.status(202).json({ taskId });
});

app.post('/jobs/:taskId/answer', async (request, response) => {
  // The page names the question that it showed. The record that we have just read may show a newer one.
  const { text = '', inReplyTo } = request.body ?? {};
  const { agent, taskId } = response.locals.task;
  await inbox.reply({ agent, taskId }, text, { inReplyTo, inputDeadlineMs: REMIND_MS });
  response.sendStatus(204);
});

app.get('/jobs/:taskId/events', async (request, response) => {
  const left = new AbortController();
  response.on('close', () => left.abort()).writeHead(200, { 'content-type': 'text/event-stream' });
  const options = { after: Number(request.get('last-event-id')) || 0, signal: left.signal };
  for await (const event of inbox.tasks.stream(response.locals.task, options))
    response.write(`id: ${event.seq}\ndata: ${JSON.stringify(event)}\n\n`);
  response.end();
});

app.delete('/account', async (_request, response) => {
  response.json(await inbox.tasks.deleteMany({ label: `customer:${response.locals.customer.name}` }));
});

app.use((error, _request, response, next) => {
  if (error instanceof InboxError && !response.headersSent) response.status(409).json({ code: error.code });
  else next(error);
});

const port = Number(process.env.PORT ?? 3000);
const server = app.listen(port, '127.0.0.1', () => console.log(`Open http://127.0.0.1:${port}`));
process.once('SIGINT', () => void inbox.close().then(() => server.close().closeAllConnections()));
