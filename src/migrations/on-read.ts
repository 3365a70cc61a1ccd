// What no step can rewrite is converted as it is read: packs, which may be in the archive, and the jobs that an old
// ingest goes on adding. This is the only file of the folder that `src/redis` imports.
import { encodeLogEntry } from '../redis/stores/subjects/task-log.js';
import { isObject } from '../support/objects.js';
import type { Arrival } from '../tasks/arrival.js';
import type { NotificationRecord } from '../tasks/records.js';

/** Format 1 stored the whole record as a log's entry. */
export function presentLogEntry(json: string): string {
  try {
    return json.startsWith('{') ? encodeLogEntry(JSON.parse(json) as NotificationRecord) : json;
  } catch {
    // A damaged entry must not keep the task's events from being read.
    return json;
  }
}

/** A pack of format 2 names no format, and its log may have been begun by format 1. */
export function presentPack<Pack extends { format?: number; log: string[] }>(pack: Pack): Pack {
  return pack.format === undefined ? { ...pack, log: pack.log.map(presentLogEntry) } : pack;
}

function presentArrival({ deliveryId, ...arrival }: Arrival & { deliveryId?: string }): Arrival {
  const { update } = arrival;
  if (update?.kind === 'fetch-failed') update.code ??= 'agent_error';
  return { pushId: deliveryId, ...arrival };
}

/** The name of a job of format 1 has no agent. Its arrivals have another name for `pushId`, and no code for a failed fetch. */
export function presentArrivals(jobName: string, arrivals: Arrival[]): Arrival[] {
  if (!/^\d+ bytes$/.test(jobName)) return arrivals;
  return arrivals.map((arrival) => (isObject(arrival) ? presentArrival(arrival) : arrival));
}
