import { z } from 'zod';
import { taskChangesSchema } from '../../actions/update.js';
import {
  contentSchema,
  countFilterSchema,
  eventOptionsSchema,
  notificationFilterSchema,
  resultOptionsSchema,
  taskFilterSchema,
} from '../../queries/schemas.js';
import { countsSchema, overviewSchema } from '../../queries/types.js';
import { eraseFilterSchema } from '../../retention/erase-label.js';
import { deliveryProgressSchema } from '../../subscribers/types.js';
import { pageSchema } from '../../support/paging.js';
import { eventSchema } from '../../tasks/events.js';
import {
  contextSchema,
  notificationSchema,
  resultSchema,
  sentRequestSchema,
  taskSchema,
} from '../../tasks/records.js';
import { pageOf } from '../responses.js';
import { route, type Route } from '../route.js';

export const TASK = '/v1/agents/:agent/tasks/:taskId';

export const taskRoutes: Route[] = [
  route('get', '/v1/tasks', {
    operationId: 'tasks.list',
    right: 'read',
    summary: 'List tasks, newest first; with waiting, open questions, longest wait first',
    query: taskFilterSchema,
    response: pageOf(taskSchema),
    handle: (inbox, { query }) => inbox.tasks.list(query),
  }),
  route('get', TASK, {
    operationId: 'tasks.get',
    right: 'read',
    summary: "Get a task's record",
    query: contentSchema,
    response: taskSchema,
    handle: (inbox, { params, query }) => inbox.tasks.get(params, query),
  }),
  route('get', `${TASK}/result`, {
    operationId: 'tasks.result',
    right: 'read',
    summary:
      "Get a task's answer, wherever its agent put it; one that lacks content is a 409 without partial",
    query: resultOptionsSchema,
    response: resultSchema,
    handle: (inbox, { params, query }) => inbox.tasks.result(params, query),
  }),
  route('get', '/v1/counts', {
    operationId: 'counts',
    right: 'read',
    summary: 'Count tasks and requests; a batch is done when open, queued and pending are all 0',
    query: countFilterSchema,
    response: countsSchema,
    handle: (inbox, { query }) => inbox.counts(query),
  }),
  route('patch', TASK, {
    operationId: 'tasks.update',
    right: 'send',
    summary: 'Change only the fields that are given; null clears one, and a deadline counts from now',
    body: taskChangesSchema,
    response: taskSchema,
    handle: (inbox, { params, body }) => inbox.tasks.update(params, body),
  }),
  route('delete', '/v1/tasks', {
    operationId: 'tasks.deleteMany',
    right: 'admin',
    summary: 'Erase the tasks, webhooks, requests and messages that have a label',
    query: eraseFilterSchema,
    response: z.object({ erased: z.int() }),
    handle: (inbox, { query }) => inbox.tasks.deleteMany(query),
  }),
  route('delete', TASK, {
    operationId: 'tasks.delete',
    right: 'admin',
    summary: 'Erase a task and all that is stored about it',
    handle: (inbox, { params }) => inbox.tasks.delete(params),
  }),
  route('get', `${TASK}/events`, {
    operationId: 'tasks.events',
    right: 'read',
    summary: "List a task's events, oldest first",
    query: eventOptionsSchema,
    response: pageOf(eventSchema),
    handle: (inbox, { params, query }) => inbox.tasks.events(params, query),
  }),
  route('get', `${TASK}/requests`, {
    operationId: 'tasks.requests',
    right: 'read',
    summary: 'List what was sent for a task, oldest first',
    query: pageSchema,
    response: pageOf(sentRequestSchema),
    handle: (inbox, { params, query }) => inbox.tasks.requests(params, query),
  }),
  route('get', `${TASK}/deliveries`, {
    operationId: 'tasks.deliveries',
    right: 'read',
    summary: "Say what became of each of a task's events, for each subscriber",
    query: pageSchema,
    response: pageOf(deliveryProgressSchema),
    handle: (inbox, { params, query }) => inbox.tasks.deliveries(params, query),
  }),
  route('get', '/v1/agents/:agent/contexts/:contextId', {
    operationId: 'contexts.get',
    right: 'read',
    summary: "Get a context's tasks, messages and artifact versions",
    query: contentSchema,
    response: contextSchema,
    handle: (inbox, { params, query }) => inbox.contexts.get(params, query),
  }),
  route('get', '/v1/notifications', {
    operationId: 'notifications.list',
    right: 'read',
    summary: 'List recent pushes with their verdicts, newest first',
    query: notificationFilterSchema,
    response: pageOf(notificationSchema),
    handle: (inbox, { query }) => inbox.notifications.list(query),
  }),
  route('get', '/v1/overview', {
    operationId: 'overview',
    right: 'read',
    summary: 'Get counts and health',
    response: overviewSchema,
    handle: (inbox) => inbox.overview(),
  }),
];
