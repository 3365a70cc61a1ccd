import { groupFilterSchema, groupOptionsSchema } from '../../groups/options.js';
import { contentSchema } from '../../queries/schemas.js';
import { groupSchema } from '../../tasks/outcomes.js';
import { pageOf } from '../responses.js';
import { route, type Route } from '../route.js';
import { unlessCutShort, waitQuery } from '../waiting.js';

export const groupRoutes: Route[] = [
  route('put', '/v1/groups/:id', {
    operationId: 'groups.create',
    right: 'send',
    summary: 'Queue some sends with one ending; the same id with the same body is the same group',
    body: groupOptionsSchema,
    response: groupSchema,
    handle: (inbox, { params, body, traceparent }) =>
      inbox.groups.create(params.id, { traceparent, ...body }),
  }),
  route('get', '/v1/groups', {
    operationId: 'groups.list',
    right: 'read',
    summary: 'List groups, newest first',
    query: groupFilterSchema,
    response: pageOf(groupSchema),
    handle: (inbox, { query }) => inbox.groups.list(query),
  }),
  route('get', '/v1/groups/:id', {
    operationId: 'groups.get',
    right: 'read',
    summary: "Get a group with its members' outcomes; with waitMs, wait for its ending",
    query: waitQuery.extend(contentSchema.shape),
    response: groupSchema,
    handle: (inbox, { params, query: { content, waitMs: given }, signal }) =>
      unlessCutShort(signal, given, (waitMs, until) =>
        inbox.groups.get(params.id, { content, waitMs, signal: until }),
      ),
  }),
  route('post', '/v1/groups/:id/cancel', {
    operationId: 'groups.cancel',
    right: 'cancel',
    summary: 'End a group as canceled, and cancel its members that have not ended',
    response: groupSchema,
    handle: (inbox, { params }) => inbox.groups.cancel(params.id),
  }),
  route('delete', '/v1/groups/:id', {
    operationId: 'groups.delete',
    right: 'admin',
    summary: 'Erase a group that has ended, and its event; its members stay',
    handle: (inbox, { params }) => inbox.groups.delete(params.id),
  }),
];
