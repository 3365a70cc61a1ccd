// A callback's receiver has no `resultOf` or `questionOf`, so the body brings what they would give.
import type { z } from 'zod';
import { text } from '../protocol/shape.js';
import { eventSchema, type InboxEvent } from './events.js';
import { resultSchema, type TaskResult } from './records.js';
import { questionOf, resultOf } from './result.js';

export const callbackSchema: z.ZodType = (eventSchema as z.ZodObject).extend({
  result: resultSchema.optional(),
  question: text.optional(),
});

export function callbackBody(event: InboxEvent): InboxEvent & { result?: TaskResult; question?: string } {
  switch (event.type) {
    case 'task.input-required':
    case 'task.auth-required':
      return { ...event, question: questionOf(event) };
    case 'task.completed':
    case 'task.failed':
    case 'task.canceled':
    case 'task.rejected':
    case 'task.confirmed':
      return event.task.missing ? event : { ...event, result: resultOf(event.task) };
    default:
      return event;
  }
}
