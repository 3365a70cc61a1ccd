import type { Caller, Right } from '../../access/types.js';
import { Observable } from './observable.js';

/** Who is signed in. No page is drawn before this is known, and a key never changes. */
export const caller = new Observable<Caller | undefined>(undefined);

export const can = (right: Right): boolean => caller.value?.can.includes(right) ?? false;

/** A key with labels or for one task sees nothing of agents, subscribers, pushes or health. */
export const seesAll = (): boolean => can('read') && !caller.value?.labels && !caller.value?.task;

/** A key for one task has no lists either. */
export const seesLists = (): boolean => can('read') && !caller.value?.task;
