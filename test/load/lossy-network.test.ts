import { once } from 'node:events';
import { request } from 'node:http';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseUpdate } from '../../src/protocol/parse.js';
import { SDKS, startAgent } from '../support/agents.js';
import { record } from '../support/http.js';
import { connect, envFor, freshOptions } from '../support/inbox.js';
import { spawnService } from '../support/processes.js';
import { terminalOf, textsOf } from '../support/pushes.js';
import { inLanes, until } from '../support/until.js';

test.each(SDKS)(
  'on SDK %s, with a tenth of pushes dropped, a tenth doubled, and all shuffled, 500 tasks end equal to GetTask',
  async (sdk) => {
    const dice = fc.sample(fc.noBias(fc.nat(999)), { seed: 3, numRuns: 10_000 });
    let rolls = 0;
    const roll = () => dice[rolls++ % dice.length];
    const counts = { dropped: 0, doubled: 0, passed: 0 };
    const held = [];
    let target;
    const forward = async ({ url, headers, body }) => {
      const [response] = await once(request(target + url, { method: 'POST', headers }).end(body), 'response');
      await once(response.resume(), 'end');
    };
    const proxy = await record(async (push) => {
      const fate = ['dropped', 'doubled'][Math.floor(roll() / 100)] ?? 'passed';
      counts[fate] += 1;
      if (fate !== 'dropped') held.push(...(fate === 'doubled' ? [push, push] : [push]));
      while (held.length > 30) await forward(held.splice(roll() % held.length, 1)[0]);
    });

    const agent = await startAgent(sdk);
    const options = await freshOptions();
    ({ url: target } = await spawnService({ env: { ...envFor(options), PUBLIC_URL: proxy.url } }));
    const inbox = await connect(options);
    await inbox.agents.set('live', { url: agent.url, pollAfterMs: 3000 });
    const sent = await inLanes(500, () => inbox.send('live', 'chunks'));
    await until(() => proxy.requests.length === 500 * 7);
    await Promise.all(held.splice(0).map(forward));

    await inLanes(500, async (index) => {
      const task = await until(async () =>
        [await inbox.tasks.get(sent[index])].find(({ confirmed }) => confirmed),
      );
      const { state, status, artifacts, history, contextId } = parseUpdate(await agent.getTask(task.taskId));
      expect(task).toEqual({ ...task, state, status, artifacts, history, contextId });
      expect(textsOf(task)).toEqual({ out: '100!' });
      expect(terminalOf((await inbox.tasks.events(task)).items)).toHaveLength(1);
    });
    expect(Math.min(counts.dropped, counts.doubled)).toBeGreaterThan(280);
  },
  400_000,
);
