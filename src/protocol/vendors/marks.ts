// The marks that agent frameworks put in metadata. Content without a vendor's marks is never read by its conventions.
import type { Metadata, Part } from '../model.js';

const TOOL_TRAFFIC = new Set<unknown>(['function_call', 'function_response']);
const AGENTSCOPE_INTERNAL = new Set<unknown>(['thinking', 'tool_use', 'tool_result']);

/** One of Google ADK's marks. kagent is built on ADK, and writes the same marks under its own prefix. */
export function adkMark(metadata: Metadata | undefined, name: string): unknown {
  return metadata?.[`adk_${name}`] ?? metadata?.[`kagent_${name}`] ?? metadata?.[`kagent_adk_${name}`];
}

export function hasAdkMarks(metadata: Metadata | undefined): boolean {
  for (const name in metadata) if (name.startsWith('adk_') || name.startsWith('kagent_')) return true;
  return false;
}

/** A model's private thought, a tool call or a tool's result. None of those is part of an answer. */
export function isInternal({ metadata }: Part): boolean {
  return (
    adkMark(metadata, 'thought') === true ||
    TOOL_TRAFFIC.has(adkMark(metadata, 'type')) ||
    AGENTSCOPE_INTERNAL.has(metadata?.['_agentscope_block_type'])
  );
}
