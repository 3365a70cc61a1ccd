import { keyFilterSchema } from '../../access/keys.js';
import {
  auditEntrySchema,
  callerSchema,
  keyOptionsSchema,
  keySchema,
  keyWithTokenSchema,
} from '../../access/types.js';
import { pageSchema } from '../../support/paging.js';
import { pageOf } from '../responses.js';
import { route, type Route } from '../route.js';

export const accessRoutes: Route[] = [
  route('post', '/v1/keys', {
    operationId: 'keys.create',
    right: 'admin',
    summary: 'Make a key, with no more than the caller has; its token is shown this once',
    body: keyOptionsSchema,
    response: keyWithTokenSchema,
    status: 201,
    handle: (inbox, { body }) => inbox.keys.create(body),
  }),
  route('get', '/v1/keys', {
    operationId: 'keys.list',
    right: 'admin',
    summary: 'List keys, newest first',
    query: keyFilterSchema,
    response: pageOf(keySchema),
    handle: (inbox, { query }) => inbox.keys.list(query),
  }),
  route('get', '/v1/keys/current', {
    operationId: 'keys.current',
    right: 'any',
    summary: "Get the caller's own rights and limits",
    response: callerSchema,
    handle: async (_inbox, { caller }) => (caller.task ? { ...caller, labels: undefined } : caller),
  }),
  route('delete', '/v1/keys/:id', {
    operationId: 'keys.delete',
    right: 'admin',
    summary: 'Revoke a key',
    handle: (inbox, { params }) => inbox.keys.delete(params.id),
  }),
  route('get', '/v1/audit', {
    operationId: 'audit.list',
    right: 'admin',
    summary: 'List who changed, answered, erased or read a secret of what, newest first',
    query: pageSchema,
    response: pageOf(auditEntrySchema),
    handle: (inbox, { query }) => inbox.audit.list(query),
  }),
];
