import { requireAgent } from '../agents/registry.js';
import type { Part } from '../protocol/model.js';
import { findRequest } from '../requests/find.js';
import type { Runtime } from '../runtime.js';
import type { Page } from '../support/paging.js';
import { validate } from '../support/validate.js';
import { splitLabel } from '../tasks/head.js';
import type { RequestRecord } from '../tasks/records.js';
import { requestFilterSchema } from './schemas.js';

/** Once a request has a task, its parts are among that task's requests. */
export async function getRequest(
  runtime: Runtime,
  agent: string,
  id: string,
): Promise<(RequestRecord & { parts?: Part[] }) | undefined> {
  const stored = await findRequest(runtime, agent, id);
  return stored && stored.record.taskId === undefined
    ? runtime.store.requests.withParts(stored)
    : stored?.record;
}

export async function listRequests(
  { store }: Runtime,
  agent: string,
  filter: object = {},
): Promise<Page<RequestRecord>> {
  const { status, label = [], ...options } = validate(requestFilterSchema, filter);
  await requireAgent(store, agent);
  const page = await store.requests.newest(agent, status, options, label.map(splitLabel));
  return { ...page, items: page.items.map(({ record }) => record) };
}
