// What an overloaded inbox has to put up with. All of it is aimed at the fleet's own ingest process.
import { randomBytes } from 'node:crypto';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { defer } from '../../test/support/cleanup.js';
import { snapshot, status } from '../../test/support/pushes.js';
import { statusOf, tally } from './request.js';

const PATIENCE_MS = 60_000;
const LARGE_BYTES = 8 << 20;

/** Sends a body a byte a second, and resolves to how the server ended that. */
function drip(url, headers, signal) {
  return new Promise((resolve) => {
    const options = {
      method: 'POST',
      agent: false,
      signal,
      headers: { ...headers, 'content-length': 60_000 },
    };
    const outgoing = request(url, options);
    const timer = setInterval(() => outgoing.write(' '), 1000);
    outgoing.on('response', (response) => resolve(response.on('error', () => {}).resume().statusCode));
    outgoing.on('error', ({ code }) => resolve(signal.aborted ? 'still open' : code));
    outgoing.on('close', () => clearInterval(timer)).write(Buffer.alloc(50_000, ' '));
  });
}

/** `largeBodies` bounds what Redis has to hold. */
export async function startNuisances(fleet, { largeBodies, slowBodies, floodPauseMs = 0 }) {
  const webhook = await fleet.addAgent('heavy');
  const [origin] = fleet.ingestUrls();
  const url = origin + webhook.path;
  const stopping = new AbortController();
  const { signal } = stopping;
  const answers = {};
  const loops = [];
  const repeat = (name, connections, pauseMs, send, goesOn = () => true) => {
    answers[name] ??= {};
    const loop = async () => {
      while (!signal.aborted && goesOn()) {
        tally(answers[name], await send());
        await sleep(pauseMs);
      }
    };
    loops.push(...Array.from({ length: connections }, loop));
  };

  const junk = JSON.stringify(status('junk', 'working', { text: 'x'.repeat(2000) }));
  const wrong = { 'x-a2a-notification-token': 'wrong' };
  const unknown = () => `${origin}/webhooks/wh_${randomBytes(12).toString('hex')}`;
  repeat('wrong token', 32, floodPauseMs, () => statusOf(url, wrong, junk, PATIENCE_MS));
  repeat('unknown webhook', 32, floodPauseMs, () => statusOf(unknown(), wrong, junk, PATIENCE_MS));
  repeat('slow body', slowBodies, 0, () => drip(url, webhook.headers, AbortSignal.any([signal])));

  // A gigabyte in a megabyte.
  const bomb = Buffer.concat(Array(128).fill(gzipSync(Buffer.alloc(8 << 20))));
  const gzipped = { ...webhook.headers, 'content-encoding': 'gzip' };
  repeat('gzip bomb', 4, 500, () => statusOf(url, gzipped, bomb, PATIENCE_MS));

  const text = randomBytes(LARGE_BYTES / 2).toString('hex');
  const accepted = [];
  let made = 0;
  const sendLarge = async () => {
    const taskId = `large-${made++}`;
    const body = JSON.stringify(snapshot(taskId, 'completed', { artifacts: { out: [text] } }));
    const answer = await statusOf(url, webhook.headers, body, PATIENCE_MS);
    if (answer === 202) accepted.push(taskId);
    return answer;
  };
  // One that is answered too late is stored all the same, so it is the tries that are counted.
  repeat('large body', 8, 1000, sendLarge, () => made < largeBodies);
  repeat('large body', 1, 3000, sendLarge, () => accepted.length === 0);

  const stop = () => (stopping.abort(), Promise.all(loops));
  defer(stop);
  return { answers, accepted, hasSentLarge: () => made >= largeBodies && accepted.length > 0, stop };
}
