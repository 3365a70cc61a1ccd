// What single vendors do in calls that A2A does not describe. Their conventions for content are in `protocol/vendors`.
import type { OutboundResponse } from '../support/http/outbound.js';
import type { CallError } from './errors.js';

/** Bedrock AgentCore keeps a task in the session that its first answer names. Later calls must repeat the header. */
const SESSION_HEADER = 'x-amzn-bedrock-agentcore-runtime-session-id';

export function sessionIn(response: Pick<OutboundResponse, 'header'>): Record<string, string> | undefined {
  const id = response.header(SESSION_HEADER);
  return id ? { [SESSION_HEADER]: id } : undefined;
}

/** Bedrock AgentCore says so while it starts or stops the session. Nothing has begun, and a later try may pass. */
export function isRetryableConflict(rpcCode: number | undefined, status = 409): boolean {
  return rpcCode === -32_054 && status === 409;
}

/** The Go SDK answers a reply with this internal error while its last turn waits for a push. The reply has begun nothing. */
export function isStillExecuting(message: string): boolean {
  return message.includes('task execution is already in progress');
}

export type Framework = 'adk' | 'langgraph';

/** Google ADK makes a skill of each model that the agent has. LangGraph's server lists extensions of its own. */
export function frameworkOf(
  skills: Record<string, unknown>[],
  extensionUris: string[],
): Framework | undefined {
  if (extensionUris.some((uri) => uri.startsWith('https://langchain.com/a2a/'))) return 'langgraph';
  const isAdk = skills.some(
    ({ name, tags }) => name === 'model' && Array.isArray(tags) && tags.includes('llm'),
  );
  return isAdk ? 'adk' : undefined;
}

/**
 * The JavaScript SDK and Mastra name the id of a task that they do not find. The Python and Java SDKs do not,
 * and on A2A 0.3 they store each chunk twice while a client is subscribed.
 */
export function isJavaScriptNotFound(message: string, taskId: string): boolean {
  return message.includes(`Task not found: ${taskId}`);
}

/** Vertex Agent Engine, .NET Agent Framework, Azure Foundry and ServiceNow serve their cards at such paths. */
export const CARD_PATHS = [/\/v1\/card$/, /\/agent[_-]?card(\/.*)?$/i];

/** Mastra's A2A 1.0 route refuses a push config that has `authentication`. The token travels in its own header too. */
export function withoutAuthentication<Config extends { authentication?: unknown }>(
  config: Config,
  refusals: (CallError | undefined)[],
): Config | undefined {
  const isNamed = refusals.some((refusal) => /authentication/i.test(refusal?.said ?? ''));
  return isNamed ? { ...config, authentication: undefined } : undefined;
}
