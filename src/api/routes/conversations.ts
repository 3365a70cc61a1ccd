import { z } from 'zod';
import type { Inbox } from '../../library/inbox.js';
import { decisionText } from '../../protocol/decision.js';
import type { Part } from '../../protocol/model.js';
import { requestFilterSchema } from '../../queries/schemas.js';
import { RequestError } from '../../requests/errors.js';
import {
  partsSchema,
  replyOptionsSchema,
  sendOptionsSchema,
  taskOptionsSchema,
  textSchema,
  type Content,
} from '../../requests/options.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { InboxError } from '../../support/errors.js';
import { requestSchema, requestWithTaskSchema, taskSchema } from '../../tasks/records.js';
import type { RequestRecord, TaskRecord } from '../../tasks/records.js';
import { pageOf } from '../responses.js';
import { route, type Call, type Route } from '../route.js';
import { TASK } from './tasks.js';

const contentFields = { text: textSchema.optional(), parts: partsSchema.optional() };
const sendBody = sendOptionsSchema.extend(contentFields);
const replyBody = replyOptionsSchema.extend({ ...contentFields, approve: z.boolean().optional() });

/** Splits a call into the library's last two arguments. */
function split<Options>(
  call: Call<'', unknown, { text?: string; parts?: Part[] } & Options>,
): [Content, Options] {
  const { body, idempotencyKey, traceparent } = call;
  const { text, parts, ...options } = { messageId: idempotencyKey, traceparent, ...body };
  const content = text ?? parts;
  if (content === undefined || (text !== undefined && parts !== undefined)) {
    throw new InboxError('invalid_input', 'text, parts: exactly one of the two must be given');
  }
  return [content, options as Options];
}

/** Undefined if time runs out, or if the request itself says why there will be no task. */
async function stoppedTask(
  inbox: Inbox,
  sent: RequestRecord,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<TaskRecord | undefined> {
  try {
    return await inbox.waitFor(sent, { timeoutMs, signal });
  } catch (error) {
    if (signal.aborted || error instanceof RequestError || (error as InboxError).code === 'wait_timeout')
      return undefined;
    throw error;
  }
}

export const conversationRoutes: Route[] = [
  route('post', '/v1/agents/:agent/messages', {
    operationId: 'send',
    summary:
      'Start a task; answers once the agent has accepted the message or, with queue, once it is stored',
    body: sendBody,
    response: requestSchema,
    handle: (inbox, call) => inbox.send(call.params.agent, ...split(call)),
  }),
  route('post', `${TASK}/reply`, {
    operationId: 'reply',
    summary: "Answer a task's question; inReplyTo must name it if the task has asked more than once",
    body: replyBody,
    response: requestSchema,
    handle: (inbox, call) => {
      const { approve, ...body } = call.body;
      if (approve === undefined) return inbox.reply(call.params, ...split({ ...call, body }));
      if (body.text !== undefined || body.parts !== undefined)
        throw new InboxError('invalid_input', 'text, parts, approve: only one of the three may be given');
      return inbox.reply(call.params, ...split({ ...call, body: { ...body, text: decisionText(approve) } }));
    },
  }),
  route('post', `${TASK}/refine`, {
    operationId: 'refine',
    summary: 'Start a task that builds on this one, in its context',
    body: sendBody,
    response: requestSchema,
    handle: (inbox, call) => inbox.refine(call.params, ...split(call)),
  }),
  route('post', `${TASK}/watch`, {
    operationId: 'watch',
    summary: 'Register a webhook for a task that was begun elsewhere, and fetch it',
    body: taskOptionsSchema,
    response: taskSchema,
    handle: (inbox, { params, body }) => inbox.watch(params, body),
  }),
  route('post', `${TASK}/sync`, {
    operationId: 'sync',
    summary: 'Fetch a task from its agent now',
    response: taskSchema,
    handle: (inbox, { params }) => inbox.sync(params),
  }),
  route('post', `${TASK}/cancel`, {
    operationId: 'cancel',
    summary: 'Ask the agent to cancel a task',
    response: taskSchema,
    handle: (inbox, { params }) => inbox.cancel(params),
  }),
  route('delete', '/v1/agents/:agent/requests/:id', {
    operationId: 'requests.delete',
    summary: 'Withdraw a queued request, or erase one that has no task',
    handle: (inbox, { params }) => inbox.requests.delete(params.agent, params.id),
  }),
  route('post', '/v1/queue/hold', {
    operationId: 'queue.hold',
    summary: 'Stop all queued sends, as before workers start on a restored Redis',
    response: z.object({ held: z.boolean() }),
    handle: (inbox) => inbox.queue.hold(),
  }),
  route('post', '/v1/queue/release', {
    operationId: 'queue.release',
    summary: 'Let queued sends go on',
    response: z.object({ held: z.boolean() }),
    handle: (inbox) => inbox.queue.release(),
  }),
  route('get', '/v1/agents/:agent/requests', {
    operationId: 'requests.list',
    summary: 'List the requests to an agent, newest first',
    query: requestFilterSchema,
    response: pageOf(requestSchema),
    handle: (inbox, { params, query }) => inbox.requests.list(params.agent, query),
  }),
  route('get', '/v1/agents/:agent/requests/:id', {
    operationId: 'requests.get',
    summary:
      'Get a request by messageId or RPC id; with waitMs, also its task, once that has ended or asks a question',
    query: z.strictObject({ waitMs: z.int().min(0).max(TIMINGS.readers.maxWaitMs).optional() }),
    response: requestWithTaskSchema,
    handle: async (inbox, { params, query, signal }) => {
      const sent = await inbox.requests.get(params.agent, params.id);
      if (!sent || query.waitMs === undefined) return sent;
      const stopped = await stoppedTask(inbox, sent, query.waitMs, signal);
      const latest = await inbox.requests.get(params.agent, params.id);
      return { ...sent, error: undefined, ...latest, task: stopped };
    },
  }),
];
