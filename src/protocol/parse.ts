import { z } from 'zod';
import { InboxError } from '../support/errors.js';
import { compact, isObject } from '../support/objects.js';
import { validate } from '../support/validate.js';
import { artifactSchema, mergeArtifacts, messageSchema, statusSchema } from './content.js';
import { optionalId, optionalMetadata, requiredId, tidy, unlessEmpty, wireObject } from './fields.js';
import { isTooDeep, MAX_DEPTH } from './json.js';
import { requireWithinLimits } from './limits.js';
import type { Update } from './model.js';

const snapshot = z.compile(
  wireObject({
    id: requiredId,
    contextId: optionalId,
    sessionId: optionalId,
    status: statusSchema.optional(),
    artifacts: z.array(artifactSchema).optional(),
    history: z.array(messageSchema).optional(),
    metadata: optionalMetadata,
  }).transform((task): Update => ({
    kind: 'snapshot',
    taskId: task.id,
    contextId: task.contextId || task.sessionId || undefined,
    ...(task.status ?? { state: 'unknown', status: {} }),
    artifacts: mergeArtifacts(task.artifacts ?? []),
    history: task.history ?? [],
    metadata: unlessEmpty(task.metadata),
  })),
);

/** Events of A2A 0.1 name their task by `id`. */
function withTaskId(value: unknown): unknown {
  const event = tidy(value);
  return isObject(event) && event.taskId === undefined ? { ...event, taskId: event.id } : event;
}

const eventFields = { taskId: requiredId, contextId: optionalId };

const statusUpdate = z.compile(
  z
    .preprocess(withTaskId, z.object({ ...eventFields, status: statusSchema, metadata: optionalMetadata }))
    .transform((event): Update => ({
      kind: 'status',
      taskId: event.taskId,
      contextId: event.contextId || undefined,
      ...event.status,
      metadata: unlessEmpty(event.metadata),
    })),
);

const flag = z.boolean().optional();

const artifactUpdate = z.compile(
  z
    .preprocess(
      withTaskId,
      z.object({
        ...eventFields,
        artifact: artifactSchema,
        append: flag,
        lastChunk: flag,
        metadata: z.unknown().optional(),
      }),
    )
    .transform((event): Update => ({
      kind: 'artifact',
      taskId: event.taskId,
      contextId: event.contextId || undefined,
      artifact: event.artifact.artifact,
      append: event.append ?? event.artifact.append ?? false,
      lastChunk: event.lastChunk ?? event.artifact.lastChunk ?? false,
      metadata: isObject(event.metadata) ? unlessEmpty(event.metadata) : undefined,
    })),
);

const message = z.compile(
  messageSchema
    .refine(
      (said) => said.messageId !== undefined || said.parts.length > 0,
      'has neither a messageId nor parts',
    )
    .transform((said): Update => ({
      kind: 'message',
      taskId: said.taskId,
      contextId: said.contextId,
      message: said,
    })),
);

/** The readers for A2A 1.0, keyed by the field that wraps the update. */
const WRAPPED = Object.entries({ task: snapshot, statusUpdate, artifactUpdate, message });

/** The readers for A2A 0.2 and 0.3, keyed by the update's `kind`. */
const MARKED = new Map<unknown, z.ZodType<Update>>([
  ['task', snapshot],
  ['status-update', statusUpdate],
  ['artifact-update', artifactUpdate],
  ['message', message],
]);

/** A2A 0.1 and homemade senders give no kind, so it is inferred from the fields. */
function byShape(body: Record<string, unknown>): z.ZodType<Update> | undefined {
  if (body.artifact !== undefined) return artifactUpdate;
  if (body.status !== undefined) {
    const whole = body.taskId === undefined || body.artifacts !== undefined || body.history !== undefined;
    return whole && body.id !== undefined ? snapshot : statusUpdate;
  }
  return body.parts === undefined ? undefined : message;
}

function readAs(schema: z.ZodType<Update>, update: unknown, path: string): Update {
  requireWithinLimits(update as Record<string, unknown>);
  return validate(schema, update, path, 'invalid_notification');
}

function read(value: unknown, path: string): Update {
  const body = tidy(value);
  if (!isObject(body))
    throw new InboxError('invalid_notification', `${path || 'body'}: expected a JSON object`);

  const bare = MARKED.get(body.kind) ?? byShape(body);
  if (bare) return readAs(bare, body, path);

  const wrapped = WRAPPED.find(([field]) => isObject(body[field]));
  if (wrapped) return readAs(wrapped[1], body[wrapped[0]], wrapped[0]);

  const envelope = path === '' && ['result', 'params'].find((field) => body[field] !== undefined);
  if (envelope) return read(body[envelope], envelope);

  throw new InboxError(
    'invalid_notification',
    `${path || 'body'}: is not an A2A notification; expected an object in "task", "statusUpdate", "artifactUpdate" or "message", or one of those by itself`,
  );
}

/** Reads any dialect's JSON into one model. Throws only `invalid_notification`, naming the field, or a `TooManyError`. */
export function parseUpdate(json: unknown): Update {
  if (isTooDeep(json)) {
    throw new InboxError(
      'invalid_notification',
      `body: is nested deeper than the limit of ${MAX_DEPTH} levels`,
    );
  }
  return compact(read(json, ''));
}
