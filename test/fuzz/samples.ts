// Good inputs, from which the bad ones are made.
import { readdirSync, readFileSync } from 'node:fs';
import { ROOT } from '../support/processes.js';
import { task03 } from '../support/stand-in.js';

const FOLDER = `${ROOT}test/captures`;
const captures = readdirSync(FOLDER, { recursive: true })
  .filter((name) => name.endsWith('.json'))
  .sort()
  .map((name) => JSON.parse(readFileSync(`${FOLDER}/${name}`, 'utf8')));

const asking = (...parts) => ({
  ...task03('t', 'input-required'),
  status: { state: 'input-required', message: { messageId: 'm', role: 'agent', parts } },
});
const confirmation = (name, args) => ({
  id: 'c',
  name: 'adk_request_confirmation',
  args: { originalFunctionCall: { name, args } },
});

/** The conventions of frameworks, of which there are no captures. */
export const VENDORS = [
  asking({ data: confirmation('pay', { sum: 7 }), metadata: { adk_type: 'function_call' } }),
  asking({
    data: confirmation('ask_user', { questions: ['Where?'] }),
    metadata: { kagent_type: 'function_call' },
  }),
  asking({ data: { suspendPayload: { toolCallId: 'c', toolName: 'pay', args: {} } } }),
  asking({ data: { interrupts: [{ interruptId: 'i', name: 'ask', reason: 'Why?' }] } }),
  task03('t', 'input-required', {
    artifacts: [
      {
        name: 'Interrupt',
        description: 'Agent requires input to continue',
        parts: [{ data: { value: 'Where?' } }],
      },
    ],
  }),
  task03('t', 'completed', {
    metadata: { adk_app_name: 'app' },
    artifacts: ['Par', 'Paris'].map((text) => ({ artifactId: text, parts: [{ text }] })),
  }),
];

/** A task with one of each kind of field. */
export const FULL_TASK = task03('t', 'completed', {
  question: 'Done',
  messageId: 'm',
  timestamp: '2026-01-01T00:00:00.5+01:00',
  artifacts: [
    {
      artifactId: 'out',
      name: 'Report',
      parts: [
        { raw: 'iVBORw0KGgo=', filename: 'a.png', mediaType: 'image/png' },
        { file: { bytes: 'AAEC', name: 'a.png' } },
        { url: 'file.txt' },
      ],
    },
  ],
  history: [{ role: 'user', parts: [{ text: 'Go' }] }],
});

/** Each is the pushes of one task, in order. */
export const CONVERSATIONS = [
  ...captures.map(({ requests }) => requests.slice(0, 12).map(({ body }) => JSON.parse(body))),
  ...[...VENDORS, FULL_TASK].map((task) => [task]),
];

export const UPDATES = [...CONVERSATIONS.flat(), ...captures.flatMap(({ finalTask }) => finalTask ?? [])];

export const ERRORS = [
  { code: -32_001, message: 'Task not found', data: { taskId: 't' } },
  { code: -32_602, message: 'Invalid params', data: [{ reason: 'INVALID_PARAMS' }] },
  { code: 400, status: 'FAILED_PRECONDITION', message: 'No', details: [{ reason: 'TASK_NOT_CANCELABLE' }] },
];

/** Cards of both generations, for an agent at `url`. */
export const cardsAt = (url) => [
  {
    name: 'New',
    supportedInterfaces: [
      { url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0', tenant: 'acme' },
      { url: '/rest', protocolBinding: 'HTTP+JSON', protocolVersion: '0.3' },
    ],
    capabilities: { streaming: true, extensions: [{ uri: 'urn:example', required: true }] },
    securitySchemes: { key: { apiKeySecurityScheme: { name: 'X-Key', location: 'header' } } },
    securityRequirements: [{ schemes: { key: { list: [] } } }],
    skills: [{ name: 'model', tags: ['llm'] }],
  },
  {
    name: 'Old',
    protocolVersion: '0.3.0',
    url: `${url}/rest?key=1`,
    preferredTransport: 'HTTP+JSON',
    additionalInterfaces: [{ url: `${url}/rpc`, transport: 'JSONRPC' }],
    capabilities: { pushNotifications: true },
    securitySchemes: { key: { type: 'apiKey', in: 'header', name: 'X-Key' } },
    security: [{ key: [] }],
  },
];
