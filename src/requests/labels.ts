import { labelsSchema } from '../config/terms.js';
import { patched } from '../support/objects.js';
import { validate } from '../support/validate.js';
import type { TermsChanges } from '../tasks/arrival.js';
import type { Labels } from '../tasks/records.js';

/**
 * Throws if a change would take a task past the limit on labels. A task can be past it already, as when a send and a
 * webhook both give it labels, so a change that adds none always passes.
 */
export function requireRoomForLabels(labels: Labels = {}, changes: TermsChanges['labels'] = {}): void {
  const next = patched(labels, changes) ?? {};
  if (Object.keys(next).length > Object.keys(labels).length) validate(labelsSchema, next, 'labels');
}
