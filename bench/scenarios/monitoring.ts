// What watching an inbox costs Redis, as the number of agents grows.
import { cleanUp } from '../../test/support/cleanup.js';
import { API_TOKEN } from '../../test/support/inbox.js';
import { inLanes } from '../../test/support/until.js';
import { show } from '../figures.js';
import { startApi, startOurs } from '../receivers.js';

const SIZES = [20, 2000];
const PATHS = ['/metrics', '/v1/overview', '/v1/counts'];
const READS = 5;

export async function monitoring(): Promise<void> {
  const rig = await startOurs();
  const api = await startApi(rig, API_TOKEN);
  async function commandsFor(path: string): Promise<number> {
    const before = await rig.commands();
    const response = await fetch(api + path, { headers: { authorization: `Bearer ${API_TOKEN}` } });
    if (!response.ok) throw new Error(`${path} answered ${response.status}`);
    await response.text();
    // One of them asked for the count.
    return (await rig.commands()) - before - 1;
  }

  const rows: Record<string, Record<string, number>> = {};
  for (const size of SIZES) {
    await inLanes(size, (index: number) => rig.inbox.agents.set(`agent-${index}`));
    const row: Record<string, number> = (rows[`${size} agents`] = {});
    // Background work adds to some of the reads, so the least is the read's own cost.
    for (let read = 0; read < READS; read += 1)
      for (const path of PATHS) row[path] = Math.min(row[path] ?? Infinity, await commandsFor(path));
  }
  show('Redis commands for one read, those in scripts included', rows);
  await cleanUp();
}
