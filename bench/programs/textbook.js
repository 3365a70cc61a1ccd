// The receiver that a tutorial would write: a job for each push, SET NX, a record write, a job for each callback.
import { Queue, Worker } from 'bullmq';
import express from 'express';
import { Redis } from 'ioredis';

const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
const queueOptions = { connection, defaultJobOptions: { removeOnComplete: true } };

function ingest() {
  const pushes = new Queue('pushes', queueOptions);
  express()
    .post('/webhooks/:id', express.json(), async (request, response) => {
      if (request.get('x-a2a-notification-token') !== process.env.TOKEN) return response.sendStatus(401);
      await pushes.add('push', request.body);
      return response.status(202).json({});
    })
    .listen(process.env.PORT, '127.0.0.1', () => console.log('Ready'));
}

function work() {
  const callbacks = new Queue('callbacks', queueOptions);
  const apply = async ({ data: { statusUpdate } }) => {
    const { taskId, status } = statusUpdate;
    if (!(await connection.set(`seen:${taskId}:${status.state}:${status.timestamp}`, 1, 'EX', 86_400, 'NX')))
      return;
    await connection.set(`task:${taskId}`, JSON.stringify(statusUpdate));
    await callbacks.add('event', statusUpdate);
  };
  const call = async ({ data }) => globalThis.onHandled(data.status.message.parts[0].text);
  const options = { connection, concurrency: 50 };
  const workers = [new Worker('pushes', apply, options), new Worker('callbacks', call, options)];
  void Promise.all(workers.map((worker) => worker.waitUntilReady())).then(() => console.log('Ready'));
}

if (process.argv[2] === 'ingest') ingest();
else work();
