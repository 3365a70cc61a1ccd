// An application for several customers, beside a running inbox. Each has its own key for the agent, sees only its
// own jobs, is reminded of a question, and can have all its data erased. The page talks to the inbox itself.
// Usage: node app.js <agent URL>, then open it and sign in as "acme" with the password "acme-password".
import { createInbox, InboxError, questionOf } from 'a2a-inbox';
import express from 'express';

// Yours come from your database.
const customers = [
  { name: 'acme', password: 'acme-password', agentKey: 'key-of-acme' },
  { name: 'globex', password: 'globex-password', agentKey: 'key-of-globex' },
];
const INBOX_URL = process.env.INBOX_URL ?? 'http://127.0.0.1:8080';
const REMIND_MS = Number(process.env.REMIND_MS ?? 86_400_000);
const CANCEL_MS = Number(process.env.CANCEL_MS ?? 2 * 86_400_000);

const inbox = await createInbox();
await inbox.agents.set('writer', { url: process.argv[2] });

await inbox.subscribe(
  'reminders',
  {
    // After a reminder, the next question has the usual time again.
    'task.input-required': ({ task, data }) =>
      data?.remindedOf !== undefined &&
      data.remindedOf !== task.openQuestion &&
      inbox.tasks.update(task, { inputDeadlineMs: REMIND_MS }),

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

// With the labels, the inbox makes a key only for one of this customer's tasks. It lasts 15 minutes.
app.post('/jobs/:taskId/key', async ({ params: { taskId } }, response) => {
  const { name } = response.locals.customer;
  const { token } = await inbox.keys.create({
    name: `page of ${name}`,
    can: ['read', 'reply'],
    labels: { customer: name },
    task: { agent: 'writer', taskId },
  });
  response.json({ url: `${INBOX_URL}/v1/agents/writer/tasks/${encodeURIComponent(taskId)}`, token });
});

app.delete('/account', async (_request, response) => {
  response.json(await inbox.tasks.deleteMany({ label: `customer:${response.locals.customer.name}` }));
});

app.use((error, _request, response, next) => {
  if (error instanceof InboxError)
    response.status(error.code === 'not_found' ? 404 : 409).json({ code: error.code });
  else next(error);
});

const port = Number(process.env.PORT ?? 3000);
const server = app.listen(port, '127.0.0.1', () => console.log(`Open http://127.0.0.1:${port}`));
process.once('SIGINT', () => void inbox.close().then(() => server.close().closeAllConnections()));
