// The whole inbox inside a Hono application. Usage: node app.js <agent URL> <message>
import { serve } from '@hono/node-server';
import { createInbox, resultOf } from 'a2a-inbox';
import { Hono } from 'hono';

const port = Number(process.env.PORT ?? 3000);
const inbox = await createInbox({ publicUrl: process.env.PUBLIC_URL ?? `http://127.0.0.1:${port}/inbox` });
await inbox.startWorkers();

const app = new Hono();
app.all('/inbox/webhooks/:id', (c) => inbox.fetch(c.req.raw));
const server = serve({ fetch: app.fetch, port, hostname: '127.0.0.1' });

await inbox.agents.set('writer', { url: process.argv[2] });
const task = await inbox.waitFor(await inbox.send('writer', process.argv[3] ?? 'Hello'));
console.log(`Result: ${resultOf(task).text}`);
process.once('SIGINT', () => server.close(() => void inbox.close()));
