import { z } from 'zod';
import { watchOptionsSchema } from '../../actions/watch.js';
import { decisionText } from '../../protocol/decision.js';
import type { Part } from '../../protocol/model.js';
import {
  partsSchema,
  replyOptionsSchema,
  sendOptionsSchema,
  textSchema,
  type Content,
} from '../../requests/options.js';
import { InboxError } from '../../support/errors.js';
import { requestSchema, taskSchema } from '../../tasks/records.js';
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

export const conversationRoutes: Route[] = [
  route('post', '/v1/agents/:agent/messages', {
    operationId: 'send',
    right: 'send',
    summary:
      'Start a task; answers once the agent has accepted the message or, with queue, once it is stored',
    body: sendBody,
    response: requestSchema,
    handle: (inbox, call) => inbox.send(call.params.agent, ...split(call)),
  }),
  route('post', `${TASK}/reply`, {
    operationId: 'reply',
    right: 'reply',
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
    right: 'send',
    summary: 'Start a task that builds on this one, in its context',
    body: sendBody,
    response: requestSchema,
    handle: (inbox, call) => inbox.refine(call.params, ...split(call)),
  }),
  route('post', `${TASK}/watch`, {
    operationId: 'watch',
    right: 'send',
    summary: 'Follow a task that was begun elsewhere, through the webhook that its agent has or a new one',
    body: watchOptionsSchema,
    response: taskSchema,
    handle: (inbox, { params, body }) => inbox.watch(params, body),
  }),
  route('post', `${TASK}/sync`, {
    operationId: 'sync',
    right: 'send',
    summary: 'Fetch a task from its agent now',
    response: taskSchema,
    handle: (inbox, { params }) => inbox.sync(params),
  }),
  route('post', `${TASK}/cancel`, {
    operationId: 'cancel',
    right: 'cancel',
    summary: 'Ask the agent to cancel a task',
    response: taskSchema,
    handle: (inbox, { params }) => inbox.cancel(params),
  }),
];
