import { requireAgent } from '../agents/registry.js';
import type { Runtime } from '../runtime.js';
import type { Page } from '../support/paging.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import type { RequestRecord } from '../tasks/records.js';
import { requestFilterSchema } from './schemas.js';

export async function getRequest(
  { store }: Runtime,
  agent: string,
  id: string,
): Promise<RequestRecord | undefined> {
  return (await store.requests.find(validate(nameSchema, agent, 'agent'), validate(idSchema, id, 'id')))
    ?.record;
}

export async function listRequests(
  { store }: Runtime,
  agent: string,
  filter: object = {},
): Promise<Page<RequestRecord>> {
  const { status, ...options } = validate(requestFilterSchema, filter);
  await requireAgent(store, agent);
  const page = await store.requests.newest(agent, status, options);
  return { ...page, items: page.items.map(({ record }) => record) };
}
