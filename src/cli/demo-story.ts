import type { Inbox } from '../library/inbox.js';
import { textOf } from '../protocol/text.js';
import { resultOf } from '../tasks/result.js';
import { InboxError } from '../support/errors.js';
import type { RequestRecord, TaskRecord } from '../tasks/records.js';
import { follow } from './follow.js';
import { describeEvent, print } from './output.js';

export const DEMO_AGENT = 'demo';
const TURN_TIMEOUT_MS = 30_000;

/** Your own handlers get the demo's events too, and one of them may answer the question first. */
async function answer(inbox: Inbox, task: TaskRecord, text: string): Promise<RequestRecord> {
  try {
    return await inbox.reply(task, text);
  } catch (error) {
    const theirs = (await inbox.tasks.requests(task)).items.findLast(
      ({ inReplyTo }) => inReplyTo !== undefined,
    );
    if (!(error instanceof InboxError) || !theirs) throw error;
    print(`  (Someone was quicker, and replied "${textOf(theirs)}".)`);
    return theirs;
  }
}

/** One conversation with the flight agent: a task, its question, the answer and a refinement. */
export async function playStory(inbox: Inbox): Promise<void> {
  const turn = async (
    call: string,
    text: string,
    send: (text: string) => Promise<RequestRecord>,
  ): Promise<TaskRecord> => {
    print(`\n→ ${call} "${text}"`);
    const sent = await send(text);
    await follow(inbox, sent, (event) => print(`  ${describeEvent(event)}`), TURN_TIMEOUT_MS);
    return inbox.waitFor(sent, { timeoutMs: 0 });
  };
  const options = { data: { orderId: 7 }, labels: { trip: 'weekend' } };
  const asking = await turn('send', 'Book me a flight', (text) => inbox.send(DEMO_AGENT, text, options));
  const booked = await turn('reply', 'Paris', (text) => answer(inbox, asking, text));
  await turn('refine', 'Make it a window seat', (text) => inbox.refine(booked, text));

  const context = await inbox.contexts.get({ agent: DEMO_AGENT, contextId: booked.contextId as string });
  print('\nThe context now holds each version of the itinerary:');
  for (const [index, task] of context?.tasks.entries() ?? []) {
    const [itinerary, confirmed] = [resultOf(task).text, task.confirmed];
    print(`  ${index + 1}. ${itinerary}${confirmed ? ' (confirmed by the agent)' : ''}`);
  }
}
