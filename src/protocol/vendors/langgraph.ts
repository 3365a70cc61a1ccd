// LangGraph's server puts no marks in metadata. It is known by the form of its ids and by its fixed texts.
import type { Artifact, Message } from '../model.js';

const STOCK_ENDING = /^Task (completed successfully|failed with status: \w+)$/;

/** LangGraph asks a question in an artifact of its own, whose parts have the question in `data.value`. */
export function isInterrupt({ name, description }: Artifact): boolean {
  return name === 'Interrupt' && description === 'Agent requires input to continue';
}

/** LangGraph's GetTask gives every ended task a fixed message, which says nothing that the state does not. */
export function isStockEnding(
  { taskId, contextId }: { taskId?: string; contextId?: string },
  message: Message | undefined,
): boolean {
  return (
    taskId?.startsWith(`${contextId}:`) === true &&
    message?.parts.length === 1 &&
    STOCK_ENDING.test(message.parts[0]?.text ?? '')
  );
}
