import { expect, test } from '@jest/globals';
import { AUDIT_LENGTH } from '../../../src/redis/stores/audit.js';
import { startAgent } from '../../support/agents.js';
import { all, envFor, withAgent } from '../../support/inbox.js';
import { keyFor } from '../../support/keys.js';
import { cli } from '../../support/processes.js';

test('the audit log says who did what, through each door, and holds no content or secret', async () => {
  const service = await withAgent(await startAgent());
  const { inbox, api, agent, options } = service;
  const asked = await inbox.ask('live', 'ask');
  const earlier = (await inbox.audit.list()).items.length;
  const env = envFor(options);
  const token = (await cli(['keys', 'create', 'support', '--can', 'read,reply'], { env })).stdout.trim();
  const [{ id }] = (await inbox.keys.list()).items;
  await api('post', `/v1/agents/live/tasks/${asked.taskId}/reply`, { text: 'private' })
    .auth(token, { type: 'bearer' })
    .expect(200);
  await api('put', '/v1/agents/live', { url: `${agent.url}/?private`, headers: { key: 'private' } }).expect(
    200,
  );
  const ops = await keyFor(service, { name: 'ops' });
  await ops('put', '/v1/subscribers/hook', { url: agent.url, events: ['task.lost'] }).expect(200);
  const { secret } = (await ops('get', '/v1/subscribers/hook/secret')).body;
  await ops('delete', '/v1/agents/nobody').expect(404);
  await ops('get', '/v1/tasks').expect(200);
  await inbox.tasks.delete(asked);

  const entries = await all((cursor) => inbox.audit.list({ cursor, limit: 3 }));
  const task = { agent: 'live', taskId: asked.taskId };
  expect(entries.slice(0, -earlier).reverse()).toEqual(
    [
      { by: 'command line', action: 'keys.create', target: id },
      { by: 'support', keyId: id, action: 'reply', ...task },
      { by: 'root', action: 'agents.set', agent: 'live', fields: ['url', 'headers'] },
      { by: 'library', action: 'keys.create', target: ops.id },
      { by: 'ops', keyId: ops.id, action: 'subscribers.set', target: 'hook', fields: ['url', 'events'] },
      { by: 'ops', keyId: ops.id, action: 'subscribers.secret', target: 'hook' },
      { by: 'library', action: 'tasks.delete', ...task },
    ].map((entry) => ({ ...entry, at: expect.any(String) })),
  );
  const { stdout } = await cli(['audit'], { env });
  expect(stdout).toMatch(/root +agents\.set +live +url,headers/);
  for (const hidden of ['private', secret, token])
    expect(stdout + JSON.stringify(entries)).not.toContain(hidden);
});

test('it is bounded, and actions on tasks never push out a change of configuration', async () => {
  const { inbox, runtime } = await withAgent(await startAgent());
  const { audit, db } = runtime.store;
  await Promise.all(
    Array.from({ length: AUDIT_LENGTH + 5 }, () => audit.add('tasks', db.now(), { action: 'reply' })),
  );
  const actions = (await all((cursor) => inbox.audit.list({ cursor, limit: 1000 }))).map(
    ({ action }) => action,
  );
  expect(actions.filter((action) => action === 'reply')).toHaveLength(AUDIT_LENGTH);
  expect(actions).toContain('agents.set');
});
