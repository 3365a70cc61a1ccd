import { z } from 'zod';
import { time } from '../protocol/shape.js';
import { VERSION } from '../support/version.js';
import { callbackSchema } from '../tasks/callback-body.js';
import { STREAM_ROUTES } from './event-stream.js';
import { propertiesOf } from './query.js';
import { components, problemSchema } from './responses.js';
import type { Route } from './route.js';
import { ROUTES } from './routes/index.js';

type Json = Record<string, unknown>;

interface Operation extends Omit<Route, 'handle' | 'status' | 'right'> {
  right?: Route['right'];
  status?: number;
  whenEmpty?: string;
  security?: Record<string, string[]>[];
}

const healthSchema = z.object({ status: z.string() });

/** The routes whose handlers are not in the table. */
const OTHER_OPERATIONS: Operation[] = [
  {
    method: 'post',
    path: '/webhooks/:id',
    operationId: 'push',
    summary: 'Take a push notification in any A2A dialect',
    body: z.looseObject({}),
    response: z.object({ receiptId: z.string() }),
    status: 202,
    security: [{ webhookToken: [] }, { bearer: [] }],
  },
  {
    method: 'get',
    path: '/webhooks/:id',
    operationId: 'challenge',
    summary: "Echo an agent's validation token",
    query: z.object({ validationToken: z.string() }),
    response: z.string(),
    mediaType: 'text/plain',
    security: [],
  },
  {
    method: 'get',
    path: '/healthz',
    operationId: 'health',
    summary: 'Say that the process is alive',
    response: healthSchema,
    security: [],
  },
  {
    method: 'get',
    path: '/readyz',
    operationId: 'ready',
    summary: 'Say whether the process can work',
    response: healthSchema,
    security: [],
  },
  {
    method: 'get',
    path: '/metrics',
    operationId: 'metrics',
    summary: 'Get Prometheus metrics',
    response: z.string(),
    mediaType: 'text/plain',
  },
  {
    method: 'get',
    path: '/openapi.json',
    operationId: 'openapi',
    summary: 'Get this document',
    response: z.looseObject({}),
    security: [],
  },
];

/** Turns zod schemas into JSON Schema, and collects the named ones that they refer to. */
class Schemas {
  readonly named: Json = {};

  convert(schema: z.ZodType): Json {
    // The "input" form allows unknown fields in all but strict objects, so later versions can add some.
    const json = z.toJSONSchema(z.object({ schema }), {
      io: 'input',
      unrepresentable: 'any',
      metadata: components,
      override: ({ zodSchema, jsonSchema }) => {
        if (zodSchema === time) jsonSchema.format = 'date-time';
      },
    });
    const text = JSON.stringify(json).replaceAll('#/$defs/', '#/components/schemas/');
    const { properties, $defs } = JSON.parse(text) as { properties: { schema: Json }; $defs?: Json };
    Object.assign(this.named, $defs);
    return properties.schema;
  }

  content(schema: z.ZodType, mediaType = 'application/json'): Json {
    return { content: { [mediaType]: { schema: this.convert(schema) } } };
  }
}

/** The library also takes a `Date` for a time. In JSON Schema that would read as "anything". */
function withoutDates(name: string, value: unknown): unknown {
  if (name !== 'anyOf') return value;
  const choices = value as Json[];
  return choices.some(({ format }) => format === 'date') ? choices.filter(({ type }) => type) : choices;
}

const STREAM_DESCRIPTION =
  'Server-sent events, for as long as the connection stays open. The `data` of each is an `Event` as JSON, and its `id` resumes the stream. Read it with an SSE client: a generated one waits for the end.';

/** Generators make a module of each tag. It is the library's namespace, where the operation has one. */
function tagOf({ operationId, path }: Operation): string {
  const [namespace, name] = operationId.split('.');
  if (name !== undefined) return namespace as string;
  return path.startsWith('/v1/agents/') ? 'conversations' : 'service';
}

function describe(operation: Operation, schemas: Schemas): Json {
  const { path, operationId, summary, query, body, response, status = 200, security, whenEmpty } = operation;
  const isStream = operation.mediaType === 'text/event-stream';
  const inHeaders = isStream ? [{ name: 'Last-Event-ID', in: 'header', schema: { type: 'string' } }] : [];
  const description = isStream ? STREAM_DESCRIPTION : 'Success';
  const inPath = Array.from(path.matchAll(/:(\w+)/g), ([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const inQuery = Object.entries(query ? propertiesOf(query) : {}).map(([name, schema]) => ({
    name,
    in: 'query',
    schema,
  }));
  const success = response
    ? { [status]: { description, ...schemas.content(response, operation.mediaType) } }
    : { 204: { description: 'Done' } };
  return {
    operationId,
    summary,
    tags: [tagOf(operation)],
    'x-right': operation.right,
    security,
    parameters: [...inPath, ...inQuery, ...inHeaders],
    requestBody: body && { required: !body.safeParse({}).success, ...schemas.content(body) },
    responses: {
      ...success,
      ...(whenEmpty && { 204: { description: whenEmpty } }),
      default: { description: 'A problem', ...schemas.content(problemSchema, 'application/problem+json') },
    },
  };
}

/** OpenAPI 3.1, from the schemas that validate requests. */
export function openApiDocument(): Json {
  const schemas = new Schemas();
  const paths: Record<string, Json> = {};
  const operations = [...ROUTES, ...STREAM_ROUTES, ...OTHER_OPERATIONS];
  for (const operation of operations) {
    const methods = (paths[operation.path.replace(/:(\w+)/g, '{$1}')] ??= {});
    methods[operation.method] = describe(operation, schemas);
  }
  const callback = {
    summary: 'An event for an HTTP subscriber, signed per Standard Webhooks',
    requestBody: schemas.content(callbackSchema),
    responses: { '2XX': { description: 'Delivered. Anything else is retried.' } },
  };
  return {
    openapi: '3.1.0',
    info: { title: 'a2a-inbox', version: VERSION },
    security: [{ bearer: [] }],
    tags: Array.from(new Set(operations.map(tagOf)), (name) => ({ name })),
    paths: JSON.parse(JSON.stringify(paths, withoutDates)) as Json,
    webhooks: { event: { post: callback } },
    components: {
      schemas: schemas.named,
      securitySchemes: {
        bearer: { type: 'http', scheme: 'bearer' },
        webhookToken: { type: 'apiKey', in: 'header', name: 'X-A2A-Notification-Token' },
      },
    },
  };
}
