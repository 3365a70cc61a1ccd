import { z } from 'zod';
import {
  subscriberConfigSchema,
  deadLetterFilterSchema,
  selectionSchema,
} from '../../subscribers/schemas.js';
import { pageSchema } from '../../support/paging.js';
import { deadLetter, pageOf, subscriber } from '../responses.js';
import { route, type Route } from '../route.js';

export const subscriberRoutes: Route[] = [
  route({
    method: 'get',
    path: '/v1/subscribers',
    operationId: 'subscribers.list',
    summary: 'List subscribers with their backlogs, by name',
    query: pageSchema,
    response: pageOf(subscriber),
    handle: (inbox, { query }) => inbox.subscribers.list(query),
  }),
  route({
    method: 'put',
    path: '/v1/subscribers/:name',
    operationId: 'subscribers.set',
    summary: 'Create or change an HTTP subscriber; a change keeps its secret and its position',
    body: subscriberConfigSchema,
    response: subscriber.extend({ secret: z.string() }),
    handle: (inbox, { params, body }) => inbox.subscribers.set(params.name, body),
  }),
  route({
    method: 'get',
    path: '/v1/subscribers/:name',
    operationId: 'subscribers.get',
    summary: 'Get a subscriber',
    response: subscriber,
    handle: (inbox, { params }) => inbox.subscribers.get(params.name),
  }),
  route({
    method: 'delete',
    path: '/v1/subscribers/:name',
    operationId: 'subscribers.delete',
    summary: 'Delete a subscriber, with its backlog and dead letters',
    handle: (inbox, { params }) => inbox.subscribers.delete(params.name),
  }),
  route({
    method: 'post',
    path: '/v1/subscribers/:name/pause',
    operationId: 'subscribers.pause',
    summary: 'Pause a subscriber; its events wait',
    response: subscriber,
    handle: (inbox, { params }) => inbox.subscribers.pause(params.name),
  }),
  route({
    method: 'post',
    path: '/v1/subscribers/:name/resume',
    operationId: 'subscribers.resume',
    summary: 'Resume a subscriber',
    response: subscriber,
    handle: (inbox, { params }) => inbox.subscribers.resume(params.name),
  }),
  route({
    method: 'get',
    path: '/v1/dead-letters',
    operationId: 'deadLetters.list',
    summary: 'List dead letters, newest first',
    query: deadLetterFilterSchema,
    response: pageOf(deadLetter),
    handle: (inbox, { query }) => inbox.deadLetters.list(query),
  }),
  route({
    method: 'post',
    path: '/v1/dead-letters/replay',
    operationId: 'deadLetters.replay',
    summary: 'Deliver dead letters again, with their event ids unchanged; an empty body means all',
    body: selectionSchema,
    response: z.object({ replayed: z.int() }),
    handle: (inbox, { body }) => inbox.deadLetters.replay(body),
  }),
  route({
    method: 'post',
    path: '/v1/dead-letters/discard',
    operationId: 'deadLetters.discard',
    summary: 'Give dead letters up, by subscriber or by id',
    body: selectionSchema,
    response: z.object({ discarded: z.int() }),
    handle: (inbox, { body }) => inbox.deadLetters.discard(body),
  }),
];
