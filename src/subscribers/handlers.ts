import { InboxError } from '../support/errors.js';
import { isObject } from '../support/objects.js';
import { validate } from '../support/validate.js';
import { EVENT_TYPES, patternsFor, type EventPattern, type InboxEvent } from '../tasks/events.js';
import { patternSchema } from './schemas.js';

type AnyHandlers = Partial<Record<EventPattern, unknown>>;

/** The patterns that have a handler. Throws on a name that no event has, which would otherwise never fire. */
export function patternsOf(handlers: AnyHandlers): EventPattern[] {
  const entries = isObject(handlers)
    ? Object.entries(handlers).filter(([, handler]) => handler !== undefined)
    : [];
  if (entries.length === 0) {
    throw new InboxError(
      'invalid_input',
      "handlers: must be an object of functions, such as { 'task.completed': save }",
    );
  }
  return entries.map(([pattern, handler]) => {
    if (typeof handler !== 'function')
      throw new InboxError('invalid_input', `handlers["${pattern}"]: must be a function`);
    return validate(patternSchema, pattern, pattern);
  });
}

/** Made once, since looking a handler up by a newly built name is slow. */
const PATTERNS = new Map(EVENT_TYPES.map((type) => [type, patternsFor(type)]));

export async function runHandlers(handlers: AnyHandlers, event: InboxEvent, context: object): Promise<void> {
  for (const pattern of PATTERNS.get(event.type) ?? patternsFor(event.type)) {
    const handler = handlers[pattern];
    if (typeof handler === 'function') await handler(event, context);
  }
}
