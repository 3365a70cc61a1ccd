import { z } from 'zod';
import { rotateOptionsSchema } from '../../agents/webhooks.js';
import {
  deadLetterFilterSchema,
  eventReplaySchema,
  selectionSchema,
  subscriberChangesSchema,
  subscriberConfigSchema,
} from '../../subscribers/schemas.js';
import {
  backlogEntrySchema,
  deadLetterSchema,
  subscriberSchema,
  subscriberWithSecretSchema,
} from '../../subscribers/types.js';
import { pageSchema } from '../../support/paging.js';
import { pageOf } from '../responses.js';
import { route, type Route } from '../route.js';

export const subscriberRoutes: Route[] = [
  route('get', '/v1/subscribers', {
    operationId: 'subscribers.list',
    right: 'read',
    summary: 'List subscribers with their backlogs, by name',
    query: pageSchema,
    response: pageOf(subscriberSchema),
    handle: (inbox, { query }) => inbox.subscribers.list(query),
  }),
  route('put', '/v1/subscribers/:name', {
    operationId: 'subscribers.set',
    right: 'admin',
    summary: 'Create or change an HTTP subscriber; a change keeps its secret and its position',
    body: subscriberConfigSchema,
    response: subscriberWithSecretSchema,
    handle: (inbox, { params, body }) => inbox.subscribers.set(params.name, body),
  }),
  route('get', '/v1/subscribers/:name', {
    operationId: 'subscribers.get',
    right: 'read',
    summary: 'Get a subscriber',
    response: subscriberSchema,
    handle: (inbox, { params }) => inbox.subscribers.get(params.name),
  }),
  route('patch', '/v1/subscribers/:name', {
    operationId: 'subscribers.update',
    right: 'admin',
    summary: 'Change only the fields of an HTTP subscriber that are given; null clears one',
    body: subscriberChangesSchema,
    response: subscriberSchema,
    handle: (inbox, { params, body }) => inbox.subscribers.update(params.name, body),
  }),
  route('get', '/v1/subscribers/:name/backlog', {
    operationId: 'subscribers.backlog',
    right: 'read',
    summary: 'List the tasks in which a subscriber has events to get, those that are due first in front',
    query: pageSchema,
    response: pageOf(backlogEntrySchema),
    handle: (inbox, { params, query }) => inbox.subscribers.backlog(params.name, query),
  }),
  route('get', '/v1/subscribers/:name/secret', {
    operationId: 'subscribers.secret',
    right: 'admin',
    summary: "Get an HTTP subscriber's signing secret",
    response: z.object({ secret: z.string() }),
    handle: (inbox, { params }) => inbox.subscribers.secret(params.name),
  }),
  route('post', '/v1/subscribers/:name/rotate', {
    operationId: 'subscribers.rotate',
    right: 'admin',
    summary: 'Make a new signing secret; callbacks carry both signatures for an overlap',
    body: rotateOptionsSchema,
    response: z.object({ secret: z.string() }),
    handle: (inbox, { params, body }) => inbox.subscribers.rotate(params.name, body),
  }),
  route('post', '/v1/subscribers/:name/retry', {
    operationId: 'subscribers.retry',
    right: 'admin',
    summary: 'Try now all that is waiting for another attempt',
    response: subscriberSchema,
    handle: (inbox, { params }) => inbox.subscribers.retry(params.name),
  }),
  route('post', '/v1/subscribers/:name/replay', {
    operationId: 'subscribers.replay',
    right: 'admin',
    summary: 'Deliver past events again, with their ids and in order for each task; dryRun only counts them',
    body: eventReplaySchema,
    response: z.object({ replayed: z.int() }),
    handle: (inbox, { params, body }) => inbox.subscribers.replay(params.name, body),
  }),
  route('delete', '/v1/subscribers/:name', {
    operationId: 'subscribers.delete',
    right: 'admin',
    summary: 'Delete a subscriber, with its backlog and dead letters',
    handle: (inbox, { params }) => inbox.subscribers.delete(params.name),
  }),
  route('post', '/v1/subscribers/:name/pause', {
    operationId: 'subscribers.pause',
    right: 'admin',
    summary: 'Pause a subscriber; its events wait',
    response: subscriberSchema,
    handle: (inbox, { params }) => inbox.subscribers.pause(params.name),
  }),
  route('post', '/v1/subscribers/:name/resume', {
    operationId: 'subscribers.resume',
    right: 'admin',
    summary: 'Resume a subscriber',
    response: subscriberSchema,
    handle: (inbox, { params }) => inbox.subscribers.resume(params.name),
  }),
  route('get', '/v1/dead-letters', {
    operationId: 'deadLetters.list',
    right: 'read',
    summary: 'List dead letters, newest first',
    query: deadLetterFilterSchema,
    response: pageOf(deadLetterSchema),
    handle: (inbox, { query }) => inbox.deadLetters.list(query),
  }),
  route('post', '/v1/dead-letters/replay', {
    operationId: 'deadLetters.replay',
    right: 'admin',
    summary: 'Deliver dead letters again, with their event ids unchanged; an empty body means all',
    body: selectionSchema,
    response: z.object({ replayed: z.int() }),
    handle: (inbox, { body }) => inbox.deadLetters.replay(body),
  }),
  route('post', '/v1/dead-letters/discard', {
    operationId: 'deadLetters.discard',
    right: 'admin',
    summary: 'Give dead letters up, by subscriber or by id',
    body: selectionSchema,
    response: z.object({ discarded: z.int() }),
    handle: (inbox, { body }) => inbox.deadLetters.discard(body),
  }),
];
