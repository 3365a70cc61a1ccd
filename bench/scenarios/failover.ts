// Failovers under pushes and queued sends, with a ledger of all that the inbox acknowledged.
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUp, defer } from '../../test/support/cleanup.js';
import { failingCluster, failingSentinels } from '../../test/support/failovers.js';
import { post, startInbox } from '../../test/support/inbox.js';
import { chunk, textsOf } from '../../test/support/pushes.js';
import { quickStandIn } from '../../test/support/stand-in.js';
import { inLanes, until } from '../../test/support/until.js';
import { statusOf } from '../chaos/request.js';
import { show } from '../figures.js';

const TOPOLOGIES = { Sentinel: failingSentinels, Cluster: failingCluster };
const FAILOVERS = 20;
const TASKS = 40;
/** Sends that are queued beforehand, so that some are accepted before the failover and leave during it. */
const BACKLOG = 40;
/** The load runs for this long before a failover, and after it. */
const MARGIN_MS = 1500;

/**
 * Calls `work` at a steady rate, without waiting for earlier calls unless a quarter of a second's worth is open.
 * Returns the function that stops and waits.
 */
function steadily(perSecond, work) {
  const calls = [];
  const startedAt = performance.now();
  let [due, open] = [0, 0];
  const timer = setInterval(() => {
    for (; due < ((performance.now() - startedAt) * perSecond) / 1000; due += 1) {
      if (open >= perSecond / 4) continue;
      open += 1;
      calls.push(work(calls.length).finally(() => (open -= 1)));
    }
  }, 5);
  defer(() => clearInterval(timer));
  return () => (clearInterval(timer), Promise.all(calls));
}

/** No push is sent again, as with most agents. Resolves to what was acknowledged while `fail` ran, and around it. */
async function underLoad({ inbox, webhook }, round, { pushesPerSecond, sendsPerSecond }, fail) {
  const [pushes, sends] = [[], []];
  const headers = { 'x-a2a-notification-token': webhook.token };
  const stopPushing = steadily(pushesPerSecond, async (index) => {
    const [taskId, text] = [`${round}-${index % TASKS}`, `<${index}>`];
    const status = await statusOf(webhook.url, headers, JSON.stringify(chunk(taskId, text)), 10_000);
    if (status === 202) pushes.push({ taskId, text });
  });
  const send = (index) =>
    inbox.send('live', 'Go', { queue: true, messageId: `${round}-${index}` }).then(
      ({ messageId }) => sends.push(messageId),
      () => undefined,
    );
  await inLanes(BACKLOG, send);
  const stopSending = steadily(sendsPerSecond, (index) => send(BACKLOG + index));
  await until(() => pushes.length > 0 && sends.length > 0);
  await sleep(MARGIN_MS);
  await fail();
  const before = pushes.length;
  await until(() => pushes.length > before);
  await sleep(MARGIN_MS);
  const [{ length: tried }] = await Promise.all([stopPushing(), stopSending()]);
  return { pushes, sends, refused: tried - pushes.length };
}

/** Holds what was acknowledged against the records and the agent, once all work is done. */
async function audit({ inbox, webhook, task }, agent, round, { pushes, sends, refused }) {
  // A task's pushes are applied in order, so each task has all of its own once it has this one.
  const texts = {};
  await inLanes(TASKS, async (index) => {
    const taskId = `${round}-${index}`;
    await until(async () => (await post(webhook, chunk(taskId, 'end'))).status === 202);
    await until(async () => (texts[taskId] = textsOf(await task(taskId)).out).includes('end'));
  });
  await until(async () => {
    const { queued, pending } = (await inbox.counts()).requests;
    return queued + pending === 0;
  });
  const copies = pushes.map(({ taskId, text }) => texts[taskId].split(text).length - 1);
  const requests = await inLanes(sends.length, (index) => inbox.requests.get('live', sends[index]));
  const arrived = agent.calls.splice(0).flatMap(({ params }) => params.message?.messageId ?? []);
  const unanswered = requests.filter((request) => request?.status !== 'answered');
  for (const request of unanswered.filter(Boolean)) console.log(`Not answered: ${JSON.stringify(request)}`);
  return {
    pushes: pushes.length,
    refused,
    'pushes lost': copies.filter((count) => count === 0).length,
    'applied twice': copies.filter((count) => count > 1).length,
    sends: sends.length,
    'never sent': sends.filter((messageId) => !arrived.includes(messageId)).length,
    'sent twice': arrived.length - new Set(arrived).size,
    'not answered': unanswered.length,
  };
}

export const NO_HARM = {
  'pushes lost': 0,
  'applied twice': 0,
  'never sent': 0,
  'sent twice': 0,
  'not answered': 0,
};

/** Plays a failover of each of `kinds`, `planned` or `unplanned`, on one inbox. Yields the counts of each. */
export async function* playFailovers(topology, kinds, rates = { pushesPerSecond: 260, sendsPerSecond: 20 }) {
  const redis = await TOPOLOGIES[topology]();
  const service = await startInbox({ redis: redis.url, roles: ['ingest'] });
  const worker = await startInbox({ ...service.options, roles: ['worker'], publicUrl: service.url });
  const agent = await quickStandIn();
  await service.inbox.agents.set('live', { url: agent.url, maxSendsPerSecond: rates.sendsPerSecond });

  for (const [round, kind] of kinds.entries()) {
    await redis.mend();
    const acknowledged = await underLoad(service, round, rates, () => redis.fail(kind));
    const counts = await audit(service, agent, round, acknowledged);
    // A failover should cause only errors that are known to pass.
    for (const line of [service, worker].flatMap(({ logs }) => logs.splice(0)))
      if (line.stack) console.log(`${line.msg}: ${line.stack}`);
    yield { kind, counts };
  }
}

export async function failover({ only = '' }) {
  const rows = {};
  const kinds = Array.from({ length: FAILOVERS }, (_, index) => (index % 2 ? 'unplanned' : 'planned'));
  for (const topology of Object.keys(TOPOLOGIES).filter((name) => new RegExp(only).test(name))) {
    for await (const { kind, counts } of playFailovers(topology, kinds)) {
      console.log(`${topology}, ${kind}: ${JSON.stringify(counts)}`);
      const row = (rows[`${topology}, ${kind}`] ??= {});
      for (const [name, count] of Object.entries({ failovers: 1, ...counts }))
        row[name] = (row[name] ?? 0) + count;
    }
    await cleanUp();
  }
  show('Failovers at 260 pushes and 20 queued sends a second', rows);
  if (Object.values(rows).some((row) => Object.keys(NO_HARM).some((name) => row[name] > 0)))
    process.exitCode = 1;
}
