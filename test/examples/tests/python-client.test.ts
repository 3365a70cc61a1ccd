import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { CACHE } from '../../frameworks/install.js';
import { tempFolder } from '../../support/cleanup.js';
import { bookFlight, startKit } from '../../support/kit.js';
import { ROOT, run } from '../../support/processes.js';

test('a Python client that is generated from the OpenAPI document plays a conversation', async () => {
  const { inbox, agent } = await startKit(bookFlight);
  const [cwd, bin] = [tempFolder(), `${CACHE}/openapi-client/bin`];
  const env = { ...inbox.env, PATH: `${bin}:${process.env.PATH}`, PYTHONPATH: cwd };
  writeFileSync(`${cwd}/openapi.json`, await (await fetch(`${inbox.url}/openapi.json`)).text());
  const flags = ['--path=openapi.json', '--meta=none', '--output-path=inbox_client', '--fail-on-warning'];
  expect(await run(`${bin}/openapi-python-client`, ['generate', ...flags], { cwd, env })).toMatchObject({
    code: 0,
    stderr: '',
  });

  const played = await run(`${bin}/python`, [`${ROOT}test/examples/conversation.py`, inbox.url, agent.url], {
    cwd,
    env,
  });
  expect(played).toMatchObject({ code: 0, stderr: '' });
  expect(JSON.parse(played.stdout)).toEqual({
    question: 'Which city?',
    result: 'Flight to Paris',
    data: { orderId: 7 },
    createdAt: 'datetime',
    listedSince: 1,
    lastStreamed: 'task.completed',
    afterTheEnd: 204,
    missing: 'not_found',
  });
});
