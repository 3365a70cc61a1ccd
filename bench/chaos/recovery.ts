// Looks into Redis for the work that processes hold, to time how long a dead one keeps it.
import { PartitionKeys, RegistryKeys } from '../../src/redis/connection/keys.js';
import { until } from '../../test/support/until.js';

export async function watchWork({ redis: { client }, keyPrefix }) {
  const count = Number(await client.hget(new RegistryKeys(keyPrefix).meta(), 'partitions'));
  if (!(count > 0)) throw new Error('Redis does not say how many partitions there are');
  const partitions = Array.from({ length: count }, (_, index) => new PartitionKeys(keyPrefix, index));
  const inEach = async (read) => (await Promise.all(partitions.map(read))).flat();
  const jobsIn = (keys, list) => client.lrange(`${keys.base}apply:${list}`, 0, -1);
  const lanesIn = async (keys) => Object.entries(await client.hgetall(keys.lanes('ledger')));

  // Each gives, for every piece of work that is held, the check that it has been finished or begun again.
  const hasChanged = (hash: string, field: string, value: string | null) => async (): Promise<boolean> =>
    value === null || (await client.hget(hash, field)) !== value;
  const jobs = () =>
    inEach(async (keys) => {
      const queue = `${keys.base}apply:`;
      const next = Number(await client.get(`${queue}id`)) + 1;
      // A worker keeps its job active while it applies later ones, so the going of the next one counts too.
      const hasNextGone = async (): Promise<boolean> =>
        Number(await client.get(`${queue}id`)) >= next && !(await client.exists(queue + next));
      return Promise.all(
        (await jobsIn(keys, 'active')).map(async (id: string) => {
          const hasMoved = hasChanged(queue + id, 'ats', await client.hget(queue + id, 'ats'));
          return async (): Promise<boolean> => (await hasMoved()) || hasNextGone();
        }),
      );
    });
  const leases = () =>
    inEach(async (keys) =>
      (await lanesIn(keys))
        .filter(([, state]) => JSON.parse(state).state === 'leased')
        .map(([lane, state]) => hasChanged(keys.lanes('ledger'), lane, state)),
    );
  const holdings = { ingest: [], worker: [jobs], subscriber: [leases], redis: [jobs, leases] };

  return {
    /** Resolves once all that processes of this kind hold now has moved on. */
    async moves(kind) {
      const found = await Promise.all(holdings[kind].map((read) => read()));
      let held = found.flat();
      // All are read at once: on a busy machine, a round trip for each would add seconds of its own.
      await until(async () => {
        const moved = await Promise.all(held.map((hasMoved) => hasMoved()));
        held = held.filter((_, index) => !moved[index]);
        return held.length === 0;
      });
    },
    async isIdle() {
      // In the order in which work flows, so that none slips between two looks.
      for (const list of ['wait', 'active', 'wait'])
        if ((await inEach((keys) => jobsIn(keys, list))).length > 0) return false;
      return (await inEach(lanesIn)).length === 0;
    },
  };
}
