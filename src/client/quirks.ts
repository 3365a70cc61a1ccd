// What single vendors do that A2A does not describe. Nothing here touches how pushes are verified.
import type { Artifact, Message, Part } from '../protocol/model.js';
import { textOf } from '../protocol/text.js';
import type { OutboundResponse } from '../support/http/outbound.js';
import { isObject } from '../support/objects.js';

/** Bedrock AgentCore keeps a task in the session that its first answer names. Later calls must repeat the header. */
const SESSION_HEADER = 'x-amzn-bedrock-agentcore-runtime-session-id';

export function sessionIn(response: Pick<OutboundResponse, 'header'>): Record<string, string> | undefined {
  const id = response.header(SESSION_HEADER);
  return id ? { [SESSION_HEADER]: id } : undefined;
}

/** Vertex Agent Engine, .NET Agent Framework, Azure Foundry and ServiceNow serve their cards at such paths. */
export const CARD_PATHS = [/\/v1\/card$/, /\/agent[_-]?card(\/.*)?$/i];

/** Mastra's A2A 1.0 route refuses a push config that has `authentication`. The token travels in its own header too. */
export function withoutAuthentication<Config extends { authentication?: unknown }>(
  config: Config,
  refusal: string,
): Config | undefined {
  return /authentication/i.test(refusal) ? { ...config, authentication: undefined } : undefined;
}

/** Google ADK marks a model's private thoughts, its tool calls and their results. None is part of an answer. */
export function isInternal({ metadata }: Part): boolean {
  return (
    metadata?.adk_thought === true ||
    metadata?.adk_type === 'function_call' ||
    metadata?.adk_type === 'function_response'
  );
}

/**
 * Google ADK can stream a draft in pieces and then send the whole text as another artifact. Its `GetTask` keeps both
 * unmarked, so a draft is known by a later artifact that has all its text in one piece.
 */
export function isDraft(artifact: Artifact, later: Artifact[]): boolean {
  const pieces = ({ name, parts }: Artifact): string[] => {
    const shown = parts.filter((part) => !isInternal(part));
    return name === undefined && shown.every(({ text }) => text !== undefined)
      ? shown.map(({ text }) => text as string)
      : [];
  };
  const own = pieces(artifact);
  const holdsIt = (whole: string[]): boolean =>
    whole.length === 1 &&
    (own.length > 1 ? (whole[0] as string).includes(own.join('')) : whole[0] === own[0]);
  return own.length > 0 && later.some((each) => holdsIt(pieces(each)));
}

interface ToolCall {
  id?: unknown;
  name?: unknown;
  args?: unknown;
}

/** Google ADK asks a question by calling a tool. */
export function toolCallsIn(message: Message | undefined): ToolCall[] {
  return (message?.parts ?? []).flatMap(({ data, metadata }) =>
    metadata?.adk_type === 'function_call' && isObject(data) ? [data] : [],
  );
}

/** Google ADK takes an answer only as the tool's result. To plain text, it asks the same again. */
export function shapeReply(question: Message | undefined, parts: Part[]): Part[] {
  const calls = toolCallsIn(question);
  // With several calls open, nothing says which of them the text answers.
  if (calls.length !== 1 || !parts.every(({ text }) => text !== undefined)) return parts;
  const [{ id, name }] = calls as [ToolCall];
  const text = textOf({ parts });
  const response =
    name === 'adk_request_confirmation'
      ? { confirmed: /^\s*(y|yes|ok|true)[\s.!]*$/i.test(text) }
      : { result: text };
  return [{ data: { id, name, response }, metadata: { adk_type: 'function_response' } }];
}
