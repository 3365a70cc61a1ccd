import {
  contentSchema,
  eventOptionsSchema,
  notificationFilterSchema,
  taskFilterSchema,
} from '../../queries/schemas.js';
import { pageSchema } from '../../support/paging.js';
import {
  context,
  deliveryProgress,
  event,
  notification,
  overview,
  pageOf,
  sentRequest,
  task,
} from '../responses.js';
import { route, type Route } from '../route.js';

export const TASK = '/v1/agents/:agent/tasks/:taskId';

export const taskRoutes: Route[] = [
  route({
    method: 'get',
    path: '/v1/tasks',
    operationId: 'tasks.list',
    summary: 'List tasks, newest first',
    query: taskFilterSchema,
    response: pageOf(task),
    handle: (inbox, { query }) => inbox.tasks.list(query),
  }),
  route({
    method: 'get',
    path: TASK,
    operationId: 'tasks.get',
    summary: "Get a task's record",
    query: contentSchema,
    response: task,
    handle: (inbox, { params, query }) => inbox.tasks.get(params, query),
  }),
  route({
    method: 'delete',
    path: TASK,
    operationId: 'tasks.delete',
    summary: 'Erase a task and all that is held of it',
    handle: (inbox, { params }) => inbox.tasks.delete(params),
  }),
  route({
    method: 'get',
    path: `${TASK}/events`,
    operationId: 'tasks.events',
    summary: "List a task's events, oldest first",
    query: eventOptionsSchema,
    response: pageOf(event),
    handle: (inbox, { params, query }) => inbox.tasks.events(params, query),
  }),
  route({
    method: 'get',
    path: `${TASK}/requests`,
    operationId: 'tasks.requests',
    summary: 'List what was sent for a task, oldest first',
    query: pageSchema,
    response: pageOf(sentRequest),
    handle: (inbox, { params, query }) => inbox.tasks.requests(params, query),
  }),
  route({
    method: 'get',
    path: `${TASK}/deliveries`,
    operationId: 'tasks.deliveries',
    summary: "Say how far each subscriber has come in a task's events",
    query: pageSchema,
    response: pageOf(deliveryProgress),
    handle: (inbox, { params, query }) => inbox.tasks.deliveries(params, query),
  }),
  route({
    method: 'get',
    path: '/v1/agents/:agent/contexts/:contextId',
    operationId: 'contexts.get',
    summary: "Get a context's tasks, messages and artifact versions",
    query: contentSchema,
    response: context,
    handle: (inbox, { params, query }) => inbox.contexts.get(params, query),
  }),
  route({
    method: 'get',
    path: '/v1/notifications',
    operationId: 'notifications.list',
    summary: 'List recent pushes with their verdicts, newest first',
    query: notificationFilterSchema,
    response: pageOf(notification),
    handle: (inbox, { query }) => inbox.notifications.list(query),
  }),
  route({
    method: 'get',
    path: '/v1/overview',
    operationId: 'overview',
    summary: 'Get counts and health',
    response: overview,
    handle: (inbox) => inbox.overview(),
  }),
];
