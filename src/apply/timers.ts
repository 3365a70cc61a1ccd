import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { taskNotice } from '../tasks/arrival.js';

/** Deadlines, and the waits for a confirmation or a send's answer. Applying the notice sets the task's next timer. */
export function timers({ store, intake }: Runtime): DueWork {
  return {
    name: 'timers',
    failure: 'Cannot fire timers; trying again',
    sets: store.db.partitions.map((slot) => ({ slot, key: slot.timers() })),
    concurrency: 500,
    run: (subject) => intake.submit(taskNotice(subject, 'tick')),
  };
}
