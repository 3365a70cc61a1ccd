import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from '../test/support/cleanup.js';

export const PUSHES_PER_TASK = 10;
const BODY_BYTES = 600;

export const clock = () => Number(process.hrtime.bigint()) / 1e6;

/** A keep-alive connection on a bare socket: an HTTP client would take more CPU than the receivers do. */
export async function openConnection({ url, token }) {
  const { port, pathname } = new URL(url);
  const socket = connect({ port: Number(port), host: '127.0.0.1', noDelay: true }).setEncoding('latin1');
  await once(socket, 'connect');
  defer(() => socket.destroy());
  const head = `POST ${pathname} HTTP/1.1\r\nhost: bench\r\ncontent-type: application/json\r\nx-a2a-notification-token: ${token}\r\n`;
  let waiting;
  let received = '';
  socket.on('error', (error) => waiting?.reject(error));
  socket.on('close', () => waiting?.reject(new Error('The receiver closed a connection')));
  socket.on('data', (text) => {
    received += text;
    // Every answer is one JSON object.
    if (!received.endsWith('}')) return;
    if (received.startsWith('HTTP/1.1 202')) waiting.resolve();
    else waiting.reject(new Error(`A push was refused: ${received}`));
    received = '';
  });
  return (body) =>
    new Promise((resolve, reject) => {
      waiting = { resolve, reject };
      socket.write(`${head}content-length: ${body.length}\r\n\r\n${body}`);
    });
}

/** Status updates of 600 bytes, in waves of interleaved tasks: each task's first, then each task's second, and so on. */
export function* statusUpdates(waves, tasksPerWave = 1000, steps = PUSHES_PER_TASK) {
  for (let wave = 0; wave < waves; wave += 1) {
    const ids = Array.from(
      { length: tasksPerWave },
      () => `"taskId":"${randomUUID()}","contextId":"${randomUUID()}"`,
    );
    for (let step = 0; step < steps; step += 1) {
      const state = step === steps - 1 ? 'COMPLETED' : step === 0 ? 'SUBMITTED' : 'WORKING';
      for (const id of ids) {
        const start = `{"statusUpdate":{${id},"status":{"state":"TASK_STATE_${state}","timestamp":"2026-01-01T00:00:0${step}.000Z","message":{"messageId":"${randomUUID()}","role":"ROLE_AGENT","parts":[{"text":"${clock().toFixed(3)} `;
        const end = '"}]}}}}';
        yield { task: id, body: start.padEnd(BODY_BYTES - end.length, 'x') + end };
      }
    }
  }
}

/** Interleaved tasks whose results come a word at a time: as an artifact's chunks or, for the textbook, which reads nothing else, as statuses. */
export function* tokenStreams(tasks, chunks, asStatuses = false) {
  const ids = Array.from({ length: tasks }, () => `"taskId":"${randomUUID()}","contextId":"${randomUUID()}"`);
  for (let step = 0; step < chunks; step += 1) {
    const timestamp = new Date(Date.UTC(2026, 0, 1) + step).toISOString();
    for (const id of ids) {
      const parts = `"parts":[{"text":"${clock().toFixed(3)} word "}]`;
      yield asStatuses
        ? `{"statusUpdate":{${id},"status":{"state":"TASK_STATE_WORKING","timestamp":"${timestamp}","message":{${parts}}}}}`
        : `{"artifactUpdate":{${id},"artifact":{"artifactId":"0b9e7c52-6f1d-4a38-9c41-d27a85e3f610",${parts}},"append":${step > 0}}}`;
    }
  }
}

/**
 * Sends every push over the connections, at `perSecond` or else as fast as they are answered. Returns each ack's
 * latency, and their rate. A push is a body, or a `{ task, body }` that waits for the ack of its task's last one:
 * a status that is overtaken is stale, and would never reach the handler.
 */
export async function send(connections, pushes, perSecond = Infinity) {
  const latencies = [];
  const lastOfTask = new Map();
  const startedAt = clock();
  let sent = 0;
  let lastAt;
  const timed = async (post, body, earlier?) => {
    if (earlier) await earlier;
    const sentAt = clock();
    await post(body);
    lastAt = clock();
    latencies.push(lastAt - sentAt);
  };
  await Promise.all(
    connections.map(async (post) => {
      for (;;) {
        const wait = startedAt + (1000 * sent++) / perSecond - clock();
        if (wait > 0) await sleep(wait);
        const { value: push, done } = pushes.next();
        if (done) return;
        const { task, body = push } = push;
        const acked = timed(post, body, lastOfTask.get(task));
        if (task) lastOfTask.set(task, acked);
        await acked;
        if (lastOfTask.get(task) === acked) lastOfTask.delete(task);
      }
    }),
  );
  return { acks: latencies, rate: (1000 * latencies.length) / (lastAt - startedAt) };
}

export const openConnections = (webhook, count = 64) =>
  Promise.all(Array.from({ length: count }, () => openConnection(webhook)));
