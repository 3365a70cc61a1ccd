// The whole inbox inside a Fastify application. Usage: node app.js <agent URL> <message>
import { createInbox, resultOf } from 'a2a-inbox';
import Fastify from 'fastify';

const port = Number(process.env.PORT ?? 3000);
const inbox = await createInbox({ publicUrl: process.env.PUBLIC_URL ?? `http://127.0.0.1:${port}/inbox` });
await inbox.startWorkers();

const app = Fastify();
const router = inbox.router();
// The request is taken over in its first hook, before Fastify reads the body.
const onRequest = async (request, reply) => router(request.raw, reply.hijack().raw);
app.all('/inbox/webhooks/:id', { onRequest }, () => {});
await app.listen({ port, host: '127.0.0.1' });

await inbox.agents.set('writer', { url: process.argv[2] });
const task = await inbox.waitFor(await inbox.send('writer', process.argv[3] ?? 'Hello'));
console.log(`Result: ${resultOf(task).text}`);
process.once('SIGINT', () => void app.close().then(() => inbox.close()));
