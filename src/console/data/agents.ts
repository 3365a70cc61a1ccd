import type { AgentRecord } from '../../agents/types.js';
import { getAll } from './api.js';
import { seesAll } from './caller.js';
import { useResource } from './hooks.js';

/** Undefined until they have been read, and for a key that sees no agents. */
export function useAgentNames(): string[] | undefined {
  return useResource('agents', async () =>
    seesAll() ? (await getAll<AgentRecord>('/agents')).map(({ name }) => name) : undefined,
  ).data;
}
