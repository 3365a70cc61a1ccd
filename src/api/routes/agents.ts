import { z } from 'zod';
import {
  agentSchema,
  webhookSchema,
  webhookCredentialsSchema,
  type AgentRecord,
} from '../../agents/types.js';
import { rotateOptionsSchema, webhookFilterSchema, webhookOptionsSchema } from '../../agents/webhooks.js';
import { agentChangesSchema, agentConfigSchema } from '../../config/agent.js';
import { checkOptionsSchema } from '../../library/check.js';
import { findingSchema } from '../../library/diagnosis.js';
import { InboxError } from '../../support/errors.js';
import { pageSchema } from '../../support/paging.js';
import { pageOf } from '../responses.js';
import { route, type Route } from '../route.js';

function isConfigured(record: AgentRecord | undefined): boolean {
  if (!record) return false;
  return (
    record.headerNames.length > 0 || Object.keys(agentConfigSchema.shape).some((field) => field in record)
  );
}

export const agentRoutes: Route[] = [
  route('get', '/v1/agents', {
    operationId: 'agents.list',
    right: 'read',
    summary: 'List agents, by name',
    query: pageSchema,
    response: pageOf(agentSchema),
    handle: (inbox, { query }) => inbox.agents.list(query),
  }),
  route('put', '/v1/agents/:agent', {
    operationId: 'agents.set',
    right: 'admin',
    summary: 'Create an agent, or replace its whole configuration',
    body: agentConfigSchema,
    response: agentSchema,
    handle: async (inbox, { params, body, bodyless }) => {
      // A PUT without a body must not wipe the stored headers, since they cannot be read back.
      if (bodyless && isConfigured(await inbox.agents.get(params.agent))) {
        throw new InboxError('invalid_input', "body: is empty; to clear this agent's configuration, send {}");
      }
      return inbox.agents.set(params.agent, body);
    },
  }),
  route('patch', '/v1/agents/:agent', {
    operationId: 'agents.update',
    right: 'admin',
    summary: 'Change only the fields that are given; null clears one',
    body: agentChangesSchema,
    response: agentSchema,
    handle: (inbox, { params, body }) => inbox.agents.update(params.agent, body),
  }),
  route('get', '/v1/agents/:agent', {
    operationId: 'agents.get',
    right: 'read',
    summary: 'Get an agent',
    response: agentSchema,
    handle: (inbox, { params }) => inbox.agents.get(params.agent),
  }),
  route('delete', '/v1/agents/:agent', {
    operationId: 'agents.delete',
    right: 'admin',
    summary: 'Delete an agent and revoke its webhooks; its tasks stay',
    handle: (inbox, { params }) => inbox.agents.delete(params.agent),
  }),
  route('post', '/v1/agents/:agent/check', {
    operationId: 'agents.check',
    right: 'admin',
    summary: 'Play one real conversation with an agent, and say what worked',
    body: checkOptionsSchema,
    response: z.object({ ok: z.boolean(), findings: z.array(findingSchema) }),
    handle: (inbox, { params, body }) => inbox.agents.check(params.agent, body),
  }),
  route('post', '/v1/agents/:agent/webhooks', {
    operationId: 'webhooks.create',
    right: 'admin',
    summary: 'Make a webhook; its token is shown this once',
    body: webhookOptionsSchema,
    response: webhookCredentialsSchema,
    status: 201,
    handle: (inbox, { params, body }) => inbox.webhooks.create(params.agent, body),
  }),
  route('get', '/v1/agents/:agent/webhooks', {
    operationId: 'webhooks.list',
    right: 'read',
    summary: "List an agent's webhooks, newest first",
    query: webhookFilterSchema,
    response: pageOf(webhookSchema),
    handle: (inbox, { params, query }) => inbox.webhooks.list(params.agent, query),
  }),
  route('post', '/v1/webhooks/:id/rotate', {
    operationId: 'webhooks.rotate',
    right: 'admin',
    summary: 'Make a new token; the old one stays valid for an overlap',
    body: rotateOptionsSchema,
    response: webhookCredentialsSchema,
    handle: (inbox, { params, body }) => inbox.webhooks.rotate(params.id, body),
  }),
  route('delete', '/v1/webhooks/:id', {
    operationId: 'webhooks.delete',
    right: 'admin',
    summary: 'Revoke a webhook',
    handle: (inbox, { params }) => inbox.webhooks.delete(params.id),
  }),
];
