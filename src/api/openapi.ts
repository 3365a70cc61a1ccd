import { z } from 'zod';
import { VERSION } from '../support/version.js';
import { eventSchema } from '../tasks/events.js';
import { STREAM_ROUTES } from './event-stream.js';
import { propertiesOf } from './query.js';
import { components, problemSchema } from './responses.js';
import type { Route } from './route.js';
import { ROUTES } from './routes/index.js';

type Json = Record<string, unknown>;

interface Operation extends Omit<Route, 'handle' | 'status' | 'right'> {
  right?: Route['right'];
  status?: number;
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

function describe(operation: Operation, schemas: Schemas): Json {
  const { path, operationId, summary, query, body, response, status = 200, security } = operation;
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
    ? { [status]: { description: 'Success', ...schemas.content(response, operation.mediaType) } }
    : { 204: { description: 'Done' } };
  return {
    operationId,
    summary,
    'x-right': operation.right,
    security,
    parameters: [...inPath, ...inQuery],
    requestBody: body && { required: !body.safeParse({}).success, ...schemas.content(body) },
    responses: {
      ...success,
      default: { description: 'A problem', ...schemas.content(problemSchema, 'application/problem+json') },
    },
  };
}

/** OpenAPI 3.1, from the schemas that validate requests. */
export function openApiDocument(): Json {
  const schemas = new Schemas();
  const paths: Record<string, Json> = {};
  for (const operation of [...ROUTES, ...STREAM_ROUTES, ...OTHER_OPERATIONS]) {
    const methods = (paths[operation.path.replace(/:(\w+)/g, '{$1}')] ??= {});
    methods[operation.method] = describe(operation, schemas);
  }
  const callback = {
    summary: 'An event for an HTTP subscriber, signed per Standard Webhooks',
    requestBody: schemas.content(eventSchema),
    responses: { '2XX': { description: 'Delivered. Anything else is retried.' } },
  };
  return {
    openapi: '3.1.0',
    info: { title: 'a2a-inbox', version: VERSION },
    security: [{ bearer: [] }],
    paths,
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
