import { z } from 'zod';
import { auditEntrySchema, keySchema } from '../access/types.js';
import { agentSchema, webhookCredentialsSchema, webhookSchema } from '../agents/types.js';
import { artifactSchema, messageSchema, partSchema, statusSchema } from '../protocol/schemas.js';
import { count, text } from '../protocol/shape.js';
import { countsSchema, overviewSchema } from '../queries/types.js';
import {
  backlogEntrySchema,
  deadLetterSchema,
  deliveryProgressSchema,
  subscriberSchema,
} from '../subscribers/types.js';
import type { Page } from '../support/paging.js';
import { callbackSchema } from '../tasks/callback-body.js';
import { eventSchema } from '../tasks/events.js';
import { groupSchema, outcomeSchema } from '../tasks/outcomes.js';
import {
  contextSchema,
  notificationSchema,
  requestSchema,
  resultSchema,
  taskSchema,
} from '../tasks/records.js';

export function pageOf<Item>(item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return z.object({ items: z.array(item), nextCursor: text.nullable() });
}

export const problemSchema = z.object({
  type: text,
  title: text,
  status: count,
  code: text,
  detail: text,
  request: requestSchema.optional(),
});

const NAMED = {
  Agent: agentSchema,
  Artifact: artifactSchema,
  AuditEntry: auditEntrySchema,
  BacklogEntry: backlogEntrySchema,
  Callback: callbackSchema,
  Context: contextSchema,
  Counts: countsSchema,
  DeadLetter: deadLetterSchema,
  DeliveryProgress: deliveryProgressSchema,
  Event: eventSchema,
  Group: groupSchema,
  Key: keySchema,
  Message: messageSchema,
  Notification: notificationSchema,
  Outcome: outcomeSchema,
  Overview: overviewSchema,
  Part: partSchema,
  Problem: problemSchema,
  Request: requestSchema,
  Subscriber: subscriberSchema,
  Task: taskSchema,
  TaskResult: resultSchema,
  TaskStatus: statusSchema,
  Webhook: webhookSchema,
  WebhookCredentials: webhookCredentialsSchema,
};

/** The schemas that have a name in the OpenAPI document. */
export const components = z.registry<{ id: string }>();
for (const [id, schema] of Object.entries(NAMED)) components.add(schema, { id });
