// Every operation by its name. An operation has
// - `weight`: how often it is drawn.
// - `choices`: a fast-check arbitrary for each of its arguments, which must be JSON.
// - `play(world, choices, say)`: returns at once if it does not fit the present state. Otherwise it says what it does,
//   changes `world.model`, acts, and waits until its events are committed. It does not wait for their delivery.
// - `isRepair`: it undoes a fault and has no choices, and so is also played at the end, before the last check.
import { checkAll } from '../checks.js';
import { groups } from './groups.js';
import { keys } from './keys.js';
import { files } from './files.js';
import { sending } from './sending.js';
import { storage } from './storage.js';
import { subscribers } from './subscribers.js';
import { tasks } from './tasks.js';

const check = {
  weight: 2,
  async play(world, _choices, say) {
    say('check everything');
    await checkAll(world);
  },
};

export const OPERATIONS = {
  ...sending,
  ...groups,
  ...keys,
  ...tasks,
  ...files,
  ...subscribers,
  ...storage,
  check,
};
