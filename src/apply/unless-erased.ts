import type { PartitionKeys } from '../redis/connection/keys.js';
import { screen } from '../retention/erase-arrivals.js';
import { withoutErased } from '../retention/erase-waiting.js';
import type { Runtime } from '../runtime.js';
import type { Arrival } from '../tasks/arrival.js';
import { reportUnapplied } from './report.js';

/** Runs `apply` so that nothing erased comes back. Resolves to the failures of `apply`, less those of what is erased. */
export async function applyUnlessErased<Failure>(
  runtime: Runtime,
  keys: PartitionKeys,
  arrivals: Arrival[],
  apply: (arrivals: Arrival[]) => Promise<Failure[]>,
  arrivalOf: (failure: Failure) => Arrival,
): Promise<Failure[]> {
  const [kept, dropped] = await screen(runtime, arrivals);
  if (dropped.length > 0)
    await reportUnapplied(runtime, keys, dropped, { verdict: 'stale', reason: 'its webhook was erased' });
  const failures = kept.length > 0 ? await apply(kept) : [];
  await screen(runtime, kept);
  const toKeep = new Set(await withoutErased(runtime, failures.map(arrivalOf)));
  return failures.filter((failure) => toKeep.has(arrivalOf(failure)));
}
