import { expect, test } from '@jest/globals';
import { NODE } from '../../frameworks/install.js';
import { startKit } from '../../support/kit.js';
import { launch } from '../../support/processes.js';
import { until } from '../../support/until.js';
import { copyExample } from './copy.js';
import { startPostgres, startTemporal } from './engines.js';

test.each([
  ['temporal', startTemporal],
  ['dbos', startPostgres],
])(
  'the %s workflow gets both results, which come while it is dead, and sends nothing twice',
  async (name, startEngine) => {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const { inbox, agent } = await startKit(({ text }) => released.then(() => text.replace('Book ', '')));
    const options = { cwd: copyExample(name), env: { ...inbox.env, ...(await startEngine()) } };
    const start = () => launch(NODE, ['app.js', agent.url, 'Rome'], options);

    const first = start();
    await Promise.race([first.exited, until(() => agent.messages.length === 2)]);
    expect([await first.stop('SIGKILL'), first.stderr]).toEqual(['SIGKILL', expect.any(String)]);
    release();
    await inbox.next('group.ended');

    const second = start();
    expect((await second.prints(/Booked: .*/))[0]).toBe('Booked: a flight to Rome; a hotel in Rome');
    expect(await second.exited).toBe(0);
    expect(agent.messages).toHaveLength(2);
  },
);
