import { z } from 'zod';
import type { Inbox } from '../../library/inbox.js';
import { requestFilterSchema, unansweredFilterSchema } from '../../queries/schemas.js';
import { RequestError } from '../../requests/errors.js';
import { deleteRequestSchema } from '../../retention/erase-taskless.js';
import { InboxError } from '../../support/errors.js';
import { outcomeSchema } from '../../tasks/outcomes.js';
import {
  requestDetailsSchema,
  requestSchema,
  requestSummarySchema,
  type RequestRecord,
  type TaskRecord,
} from '../../tasks/records.js';
import { pageOf } from '../responses.js';
import { route, type Route } from '../route.js';
import { unlessCutShort, waitQuery } from '../waiting.js';

const REQUEST = '/v1/agents/:agent/requests/:id';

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

export const requestRoutes: Route[] = [
  route('delete', REQUEST, {
    operationId: 'requests.delete',
    right: 'admin',
    summary:
      'Erase a request that has no task; a queued one is then never sent. With status, only if it still has that',
    query: deleteRequestSchema,
    handle: (inbox, { params, query }) => inbox.requests.delete(params.agent, params.id, query),
  }),
  route('get', '/v1/requests/unanswered', {
    operationId: 'requests.unanswered',
    right: 'read',
    summary: 'List the sends that wait or went wrong, to any agent, newest first',
    query: unansweredFilterSchema,
    response: pageOf(requestSummarySchema),
    handle: (inbox, { query }) => inbox.requests.unanswered(query),
  }),
  route('post', '/v1/queue/hold', {
    operationId: 'queue.hold',
    right: 'admin',
    summary: 'Stop all queued sends, as before workers start on a restored Redis',
    response: z.object({ held: z.boolean() }),
    handle: (inbox) => inbox.queue.hold(),
  }),
  route('post', '/v1/queue/release', {
    operationId: 'queue.release',
    right: 'admin',
    summary: 'Let queued sends go on',
    response: z.object({ held: z.boolean() }),
    handle: (inbox) => inbox.queue.release(),
  }),
  route('get', '/v1/agents/:agent/requests', {
    operationId: 'requests.list',
    right: 'read',
    summary: 'List the requests to an agent, newest first',
    query: requestFilterSchema,
    response: pageOf(requestSchema),
    handle: (inbox, { params, query }) => inbox.requests.list(params.agent, query),
  }),
  route('get', REQUEST, {
    operationId: 'requests.get',
    right: 'read',
    summary:
      'Get a request by messageId or RPC id; with waitMs, also its task, once that has ended or asks a question',
    query: waitQuery,
    response: requestDetailsSchema,
    handle: async (inbox, { params, query, signal }) => {
      const sent = await inbox.requests.get(params.agent, params.id);
      if (!sent || query.waitMs === undefined) return sent;
      const stopped = await stoppedTask(inbox, sent, query.waitMs, signal);
      const latest = await inbox.requests.get(params.agent, params.id);
      return { ...sent, error: undefined, parts: undefined, ...latest, task: stopped };
    },
  }),
  route('get', `${REQUEST}/outcome`, {
    operationId: 'outcome',
    right: 'read',
    summary: 'Get what has come of a request; with waitMs, wait while that is open or unknown',
    query: waitQuery,
    response: outcomeSchema,
    handle: (inbox, { params: { agent, id: messageId }, query, signal }) =>
      unlessCutShort(signal, query.waitMs, (timeoutMs, until) =>
        inbox.outcome({ agent, messageId }, { timeoutMs, signal: until }),
      ),
  }),
  route('post', `${REQUEST}/resend`, {
    operationId: 'requests.resend',
    right: 'send',
    summary: 'Send a failed or unknown request again, from what is stored',
    response: requestSchema,
    handle: (inbox, { params }) => inbox.requests.resend(params.agent, params.id),
  }),
  route('post', `${REQUEST}/cancel`, {
    operationId: 'requests.cancel',
    right: 'cancel',
    summary: 'Withdraw a queued request, or have its task canceled as soon as that is known',
    response: requestSchema,
    handle: (inbox, { params }) => inbox.requests.cancel(params.agent, params.id),
  }),
];
