// Some frameworks ask a question as data, and take its answer only as data of their own shape.
import { isObject } from '../../support/objects.js';
import { readDecision, unclearAnswer } from '../decision.js';
import type { Message, Part } from '../model.js';
import { adkMark } from './marks.js';

type Fields = Record<string, unknown>;

/** One thing that an agent is waiting for. */
export interface VendorQuestion {
  wording: string;
  /** It wants yes or no. */
  isDecision: boolean;
  /** The part that gives the agent this answer. */
  answer(text: string): Part;
  /** The same for an answer that is not text, where the agent takes one. */
  answerWith?(value: unknown): Part;
  /** What a decision would let the agent do. */
  call?: { tool: string; args: unknown };
}

const fieldsIn = (value: unknown): Fields => (isObject(value) ? value : {});

/** The wording in a question that was asked as data. Nested fields do not count: they may be a tool's arguments. */
function wordingIn(value: unknown): string | undefined {
  return ['question', 'message', 'prompt', 'text', 'hint']
    .map((name) => fieldsIn(value)[name])
    .find((each): each is string => typeof each === 'string' && each !== '');
}

/** A question that may be text or data, as text. */
export function describe(question: unknown): string {
  return typeof question === 'string' ? question : (wordingIn(question) ?? JSON.stringify(question ?? null));
}

function decision(
  wording: string,
  { name, args }: Fields,
  toPart: (approved: boolean) => Part,
): VendorQuestion {
  const call = typeof name === 'string' ? { tool: name, args } : undefined;
  return { wording, isDecision: true, call, answer: (text) => toPart(readDecision(text)) };
}

const askToRun = (tool: unknown, args: unknown): string =>
  `Approve ${typeof tool === 'string' ? tool : 'a tool call'} with ${JSON.stringify(args ?? {})}?`;

function confirmationWording(args: Fields): string {
  const call = fieldsIn(args.originalFunctionCall);
  return wordingIn(args.toolConfirmation) ?? askToRun(call.name, call.args);
}

/** Google ADK asks by calling a tool, and takes an answer only as that tool's result. */
function fromAdk(call: Fields): VendorQuestion {
  const { id, name, args } = call;
  const result = (response: Fields): Part => ({
    data: { id, name, response },
    metadata: { adk_type: 'function_response' },
  });
  if (name === 'adk_request_confirmation')
    return decision(
      confirmationWording(fieldsIn(args)),
      fieldsIn(fieldsIn(args).originalFunctionCall),
      (confirmed) => result({ confirmed }),
    );
  return {
    wording: wordingIn(args) ?? JSON.stringify(call),
    isDecision: false,
    answer: (text) => result({ result: text }),
    answerWith: (value) => result(isObject(value) ? value : { result: value }),
  };
}

/** kagent asks everything as a confirmation, the open questions of its `ask_user` tool included. */
function fromKagent(args: Fields): VendorQuestion[] {
  const call = fieldsIn(args.originalFunctionCall);
  const { questions } = fieldsIn(call.args);
  if (call.name === 'ask_user' && Array.isArray(questions)) {
    return questions.map((question) => ({
      wording: describe(question),
      isDecision: false,
      answer: (text) => ({ data: { decision_type: 'approve', ask_user_answers: [{ answer: [text] }] } }),
    }));
  }
  const toPart = (approved: boolean): Part => ({ data: { decision_type: approved ? 'approve' : 'reject' } });
  return [decision(confirmationWording(args), call, toPart)];
}

/** Mastra asks for a tool's approval with the call itself. A tool that asks its own question nests one more payload. */
function fromMastra({ toolCallId, toolName, args, suspendPayload }: Fields): VendorQuestion[] {
  if (typeof toolCallId !== 'string' || suspendPayload !== undefined) return [];
  return [
    decision(askToRun(toolName, args), { name: toolName, args }, (approved) => ({ data: { approved } })),
  ];
}

/** Strands lists its open interrupts, and refuses any message that is not a response to one. */
function fromStrands(interrupts: unknown): VendorQuestion[] {
  const open = Array.isArray(interrupts) ? interrupts.map(fieldsIn) : [];
  return open
    .filter(({ interruptId }) => typeof interruptId === 'string')
    .map(({ interruptId, name, reason }) => {
      const answer = (response: unknown): Part => ({
        data: { interruptResponse: { interruptId, response } },
      });
      return { wording: describe(reason ?? name), isDecision: false, answer, answerWith: answer };
    });
}

function questionsInPart({ data, metadata }: Part): VendorQuestion[] {
  if (!isObject(data)) return [];
  if (adkMark(metadata, 'type') !== 'function_call')
    return [...fromMastra(fieldsIn(data.suspendPayload)), ...fromStrands(data.interrupts)];
  const isKagent = metadata?.kagent_type !== undefined && data.name === 'adk_request_confirmation';
  return isKagent ? fromKagent(fieldsIn(data.args)) : [fromAdk(data)];
}

export function vendorQuestionsIn(message: Message | undefined): VendorQuestion[] {
  return message?.parts.flatMap(questionsInPart) ?? [];
}

/** Puts a text reply in the shape that the question's agent takes. Throws `unclear_answer` rather than guess. */
export function shapeReply(question: Message | undefined, parts: Part[]): Part[] {
  const open = vendorQuestionsIn(question);
  if (open.length === 0 || parts.some(({ text }) => text === undefined)) return parts;
  if (open.length > 1 && !open.every(({ isDecision }) => isDecision))
    throw unclearAnswer(
      `The agent has asked ${open.length} things at once, and text does not say which it answers. Reply with a part for each`,
    );
  const text = parts.map((part) => part.text).join('\n');
  // One part of kagent's decides all of its open calls.
  const answers = open.map((each) => each.answer(text));
  return [...new Map(answers.map((part) => [JSON.stringify(part), part])).values()];
}
