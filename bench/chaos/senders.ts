import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from '../../test/support/cleanup.js';
import { artifact, chunk, status } from '../../test/support/pushes.js';
import { until } from '../../test/support/until.js';
import { seeded } from './random.js';
import { statusOf, tally } from './request.js';

export const AGENT = 'numbered';
const PUSHES_PER_TASK = 25;
const RETRY_MS = 200;
/** How much faster the pushes come while they make up for an outage. */
const CATCH_UP = 2.5;

/** Every push carries its number as its text. */
function pushOf(taskId, number) {
  const text = String(number);
  if (number === PUSHES_PER_TASK - 1) return status(taskId, 'completed', { second: number, text });
  if (number % 5 === 0) return status(taskId, 'working', { second: number, text });
  return number === 1 ? artifact(taskId, text) : chunk(taskId, text);
}

/**
 * Plays agents that send a task's pushes one after another, and writes each into the ledger. Half of the tasks
 * retry under an Idempotency-Key until they get a 202. The others send a chunk once and move on, as the SDKs do.
 */
export async function startSenders(fleet, { seed, count, perSecond, patienceMs, catchesUp = false }) {
  const webhook = await fleet.addAgent(AGENT);
  const route = seeded(seed, 'route');
  /** Each task's pushes, by number. */
  const sent = new Map();
  const answers = {};
  let state = 'sending';
  const startedAt = performance.now();
  let nextAt = startedAt;

  async function attempt(body, headers) {
    const isBehind = (answers[202] ?? 0) < ((performance.now() - startedAt) * perSecond) / 1000;
    const rate = catchesUp && isBehind ? CATCH_UP * perSecond : perSecond;
    nextAt = Math.max(nextAt + 1000 / rate, performance.now() - 1000);
    await sleep(Math.max(0, nextAt - performance.now()));
    const url = route.pick(fleet.ingestUrls());
    const sentAt = performance.now();
    const answer = url ? await statusOf(url + webhook.path, headers, body, patienceMs) : 'no ingest';
    tally(answers, answer);
    if (answer === 202) senders.lastAcknowledgedSentAt = Math.max(senders.lastAcknowledgedSentAt, sentAt);
    else await sleep(RETRY_MS);
    return answer === 202;
  }

  async function playTask(index) {
    const taskId = `task-${index}`;
    const retries = index % 2 === 0;
    const pushes = [];
    sent.set(taskId, pushes);
    for (let number = 0; number < PUSHES_PER_TASK; number += 1) {
      const push = pushOf(taskId, number);
      const entry = { isPart: 'artifactUpdate' in push, acknowledged: false };
      pushes.push(entry);
      const headers = { ...webhook.headers, ...(retries && { 'idempotency-key': `${taskId}.${number}` }) };
      // Any other push is known again by its content, so it needs no key to be repeated.
      const mayRepeat = retries || !push.artifactUpdate?.append;
      do {
        if (state === 'dropped') return;
        entry.acknowledged = await attempt(JSON.stringify(push), headers);
      } while (!entry.acknowledged && mayRepeat);
    }
  }

  const senders = {
    sent,
    answers,
    lastAcknowledgedSentAt: 0,
    acknowledged: () => answers[202] ?? 0,
    /** Waits for so many acknowledgements. Throws only if they stop coming. */
    async reach(wanted) {
      for (let soFar; (soFar = senders.acknowledged()) < wanted;)
        await until(() => senders.acknowledged() > soFar);
    },
    /** Plays the tasks in hand to their ends. */
    finish: () => ((state = 'finishing'), finished),
  };
  const finished = Promise.all(
    Array.from({ length: count }, async () => {
      while (state === 'sending') await playTask(sent.size);
    }),
  );
  defer(() => ((state = 'dropped'), finished));
  return senders;
}
