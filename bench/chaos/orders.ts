// What customers ask of the vendor: single sends, whose results have files, and groups.
import type { Job } from './vendor.js';

export interface Order {
  /** The customer's name and the order's number. */
  name: string;
  jobs: Job[];
  /** Absent for a single send. */
  group?: { until: 'all' | 'any'; cancelRest: boolean };
}

/** A large file costs as much as a thousand pushes, so each customer asks for one only once in so many orders. */
const LARGE_EVERY = 48;

/** Each of these ends in one state, in whichever order its members end. */
const GROUPS: [until: 'all' | 'any', cancelRest: boolean, ends: Job['ends'][]][] = [
  ['all', false, ['completed', 'completed', 'completed']],
  ['any', true, ['never', 'completed', 'failed']],
  ['all', true, ['completed', 'failed', 'never']],
  ['any', false, ['failed', 'completed', 'completed']],
  ['all', false, ['completed', 'failed']],
  ['any', true, ['failed', 'failed']],
  ['all', true, ['completed', 'completed']],
];

/** Every other order is a group. Customers begin at different places, so that a short run has every kind. */
export function orderOf(customer: string, place: number, number: number): Order {
  const name = `${customer}-${number}`;
  const round = Math.floor(number / 2);
  if (number % 2 === 0) {
    const small = (round + place) % 2 === 0 ? 'chunked' : 'linked';
    const file = number % LARGE_EVERY === 2 + 16 * place ? 'large' : small;
    return { name, jobs: [{ id: name, ends: 'completed', file }] };
  }
  const [until, cancelRest, ends] = GROUPS[(round + 2 * place) % GROUPS.length] as (typeof GROUPS)[number];
  const jobs = ends.map((each, index) => ({ id: `${name}-${index}`, ends: each }));
  return { name, jobs, group: { until, cancelRest } };
}
