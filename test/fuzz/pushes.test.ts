import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { readJson } from '../../src/protocol/json.js';
import { taskNamedIn } from '../../src/protocol/named-task.js';
import { parseUpdate } from '../../src/protocol/parse.js';
import { record } from '../support/http.js';
import { all, API_TOKEN, post } from '../support/inbox.js';
import { startPacker } from '../support/storage.js';
import { eventually, inLanes } from '../support/until.js';
import { check, expectToFold, faultsIn, LIMIT_MS, unlessItHangs, unlessRefused } from './check.js';
import {
  bodiesLike,
  damaged,
  jsonText,
  LONG_RUNS,
  oneOf,
  position,
  withEachReplaced,
  WRONG_VALUES,
} from './inputs.js';
import { CONVERSATIONS, FULL_TASK, UPDATES, VENDORS } from './samples.js';

function parse(bytes) {
  const named = taskNamedIn(bytes);
  expect(named === undefined || named.length > 0).toBe(true);
  return unlessRefused(['invalid_notification'], () => parseUpdate(readJson(bytes, 'invalid_notification')));
}

/** A real task's pushes, with a bad copy of one of them put in at any place. */
const conversation = oneOf(CONVERSATIONS).chain((bodies) =>
  fc.tuple(bodiesLike(bodies), position).map(([bad, at]) => {
    const good = bodies.map((body) => Buffer.from(jsonText(body)));
    return good.toSpliced(at % (good.length + 1), 0, bad);
  }),
);

test(
  'a push is refused with a reason, or makes a record that can be read',
  async () => {
    const seen = new Set();
    const property = fc.property(conversation, (bodies) => {
      const updates = bodies.map(parse);
      for (const update of updates) seen.add(update?.kind);
      const byTask = {};
      for (const update of updates.filter(Boolean)) (byTask[`#${update.taskId}`] ??= []).push(update);
      for (const own of Object.values(byTask)) expectToFold(own);
    });
    await check(1000, property);
    expect([...seen]).toEqual(expect.arrayContaining(['snapshot', 'status', 'artifact', undefined]));
  },
  LIMIT_MS,
);

test('no field takes a wrong kind of value for granted', () => {
  for (const sample of [FULL_TASK, ...VENDORS])
    for (const wrong of WRONG_VALUES)
      for (const json of withEachReplaced(sample, wrong))
        expectToFold([parse(Buffer.from(json))].filter(Boolean));
});

test('a long run of one character hangs no field', () => {
  for (const run of LONG_RUNS)
    for (const json of withEachReplaced(FULL_TASK, run))
      unlessItHangs(() => expectToFold([parse(Buffer.from(json))].filter(Boolean)));
});

test(
  'the service answers each push with 202 or 400, and applies, delivers, packs and serves all that it took',
  async () => {
    const { inbox, url, webhook, logs, packAll } = await startPacker();
    const endpoint = await record();
    await inbox.subscribers.set('app', { url: endpoint.url, retry: { attempts: 1 } });
    const zipped = damaged(oneOf(UPDATES).map((body) => gzipSync(jsonText(body))));
    let [taken, round] = [0, 0];
    const property = fc.asyncProperty(conversation, zipped, async (bodies, zip) => {
      round += 1;
      for (const body of [...bodies, zip]) {
        // Each round has tasks of its own, since one that has ended would ignore the rest.
        const own = body.toString('latin1').replace(/"[\da-f]{8}(?=-)|"t(?=")/g, `$&${round}`);
        const { status, body: answer } = await post(webhook, Buffer.from(own, 'latin1'));
        if (status === 202) taken += 1;
        expect(`${status} ${answer.code ?? ''}`).toMatch(/^(202 |400 invalid_notification)$/);
      }
    });
    await check(150, property);

    await eventually(async () => {
      const { rejected: _rejected, ...judged } = (await inbox.agents.get('a')).stats.pushes;
      expect(Object.values(judged).reduce((sum, count) => sum + count)).toBe(taken);
      expect(await inbox.overview()).toMatchObject({ backlog: 0, deadLetters: 0, queue: { jobs: 0 } });
    });
    const tasks = await all((cursor) => inbox.tasks.list({ cursor }));
    expect(tasks.length).toBeGreaterThan(100);
    await packAll();
    // A timer may still release a task's end, which changes only its times.
    const contentOf = ({ status, artifacts, history, metadata }) => [status, artifacts, history, metadata];
    expect((await all((cursor) => inbox.tasks.list({ cursor }))).map(contentOf)).toEqual(
      tasks.map(contentOf),
    );
    await inLanes(tasks.length, async (index) => {
      const task = tasks[index];
      expect((await inbox.tasks.events(task)).items).toBeInstanceOf(Array);
      // No URL can name a task whose id has half a surrogate pair.
      if (!task.taskId.isWellFormed()) return;
      const path = `/v1/agents/a/tasks/${encodeURIComponent(task.taskId)}/files/0`;
      const response = await fetch(url + path, { headers: { authorization: `Bearer ${API_TOKEN}` } });
      await response.arrayBuffer();
      expect([200, 404, 409]).toContain(response.status);
    });
    expect(faultsIn(logs)).toEqual([]);
  },
  LIMIT_MS,
);
