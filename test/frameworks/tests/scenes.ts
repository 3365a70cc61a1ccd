// The scenes that run on every server. Each gets a stage: an inbox, a running agent, and that agent's name in it.
import { expect } from '@jest/globals';
import { questionOf, resultOf } from '../../../src/index.js';
import { eventually, until } from '../../support/until.js';
import { playFirstTask } from './inboxes.js';
import { ASK, CRASH, FAIL, flyTo, slowFlight } from './prompts.js';

const CITIES = ['Rio', 'Rome', 'Paris', 'Lisbon', 'Nairobi', 'Helsinki', 'Amsterdam', 'Copenhagen'];
const OPEN = /^(submitted|working)$/;

/** Expects a handler to get just these outcomes, and resolves to the last. */
async function expectOutcomes({ outcome, outcomesOf }, task, types) {
  for (const [index, type] of types.entries()) expect((await outcome(task, index)).type).toBe(type);
  expect(outcomesOf(task).map(({ type }) => type)).toEqual(types);
  return outcomesOf(task).at(-1);
}

/** The handler, the agent's own record and the inbox's record must all have the exact answer. */
async function expectAnswer(stage, sent, city, earlier = []) {
  const { inbox, agent } = stage;
  const text = agent.answerFor(city);
  const result = { text, data: [], files: [] };
  const { task } = await expectOutcomes(stage, sent, [...earlier, 'task.completed']);
  expect(resultOf(task)).toEqual(result);

  const kept = agent.limits.forgetsAnswer ? { artifacts: 0 } : { text };
  const doubledMessages = agent.limits.repeatsQuestion ? earlier.length : 0;
  expect(await agent.ownRecord(sent)).toMatchObject({ state: 'completed', doubledMessages, ...kept });

  if (!agent.limits.forgetsAnswer)
    await eventually(async () => expect((await inbox.tasks.get(sent)).confirmed).toBe(true));
  expect(resultOf(await inbox.sync(sent))).toEqual(result);
}

async function expectFailure(stage, prompt) {
  const sent = await stage.inbox.send(stage.name, prompt);
  const event = await expectOutcomes(stage, sent, ['task.failed']);
  expect(await stage.agent.ownRecord(sent)).toMatchObject({ state: 'failed', doubledMessages: 0 });
  return event;
}

/** The agent never reports the end, so the deadline is all that a handler hears of. */
async function expectOverdue(stage, prompt) {
  const sent = await stage.inbox.send(stage.name, prompt, { deadlineMs: 5000 });
  expect((await expectOutcomes(stage, sent, ['task.overdue'])).waitingOn).toBe('agent');
  // A crash can drop the updates that the agent has not stored yet.
  expect(await stage.agent.ownRecord(sent)).toMatchObject({
    state: expect.stringMatching(OPEN),
    text: expect.stringMatching(/^(Flight )?$/),
  });
}

async function question(stage) {
  const { inbox, agent, name } = stage;
  const sent = await inbox.send(name, ASK);
  if (agent.limits.noQuestion) return expectAnswer(stage, sent, 'Paris');
  const asked = await expectOutcomes(stage, sent, ['task.input-required']);
  expect(questionOf(asked)).toMatch(agent.question ?? /^Which city\?$/);
  // The Go SDK refuses a reply while its push of the question hangs. A handler would be retried, and so is this.
  await until(() => inbox.reply(asked, 'Oslo'));
  await expectAnswer(stage, sent, 'Oslo', ['task.input-required']);
}

async function chunks(stage) {
  await expectAnswer(stage, await stage.inbox.send(stage.name, flyTo('Paris')), 'Paris');
}

async function failure(stage) {
  if (stage.agent.limits.hidesFailure) return expectOverdue(stage, FAIL);
  const { status } = await expectFailure(stage, FAIL);
  const reason = (status.message?.parts ?? []).map(({ text }) => text).join('');
  expect(reason).toMatch(stage.agent.failure ?? /^No seats$/);
}

async function crash(stage) {
  await (stage.agent.limits.hidesCrash ? expectOverdue(stage, CRASH) : expectFailure(stage, CRASH));
}

async function cancel(stage) {
  const { inbox, agent, name } = stage;
  const { blocks, refusesCancel, ignoresCancel } = agent.limits;
  if (blocks) await playFirstTask(stage);
  const { prompt, finish } = slowFlight();
  try {
    const sent = await inbox.send(name, prompt);
    await eventually(async () => expect((await agent.ownRecord(sent)).state).toMatch(OPEN));
    if (refusesCancel) {
      await expect(inbox.cancel(sent)).rejects.toThrow(/cancellation is not supported/);
      finish();
      await expectAnswer(stage, sent, 'Paris');
    } else if (ignoresCancel) {
      // The agent answers the cancel only once the task has ended.
      await Promise.all([inbox.cancel(sent), finish()]);
      await expectAnswer(stage, sent, 'Paris');
    } else {
      await inbox.cancel(sent);
      await expectOutcomes(stage, sent, ['task.canceled']);
      expect(await agent.ownRecord(sent)).toMatchObject({ state: 'canceled', doubledMessages: 0 });
    }
  } finally {
    // A task that is left waiting would hold one of the server's workers.
    finish();
  }
}

async function eightAtOnce(stage) {
  const fly = async (city) => expectAnswer(stage, await stage.inbox.send(stage.name, flyTo(city)), city);
  await Promise.all(CITIES.map(fly));
}

/** `limits` names those that change what the scene expects. */
export const SCENES = [
  { title: 'a question and its reply', play: question, limits: ['noQuestion', 'repeatsQuestion'] },
  { title: 'a result in chunks', play: chunks, limits: ['forgetsAnswer', 'addsLineBreak'] },
  { title: 'a failure', play: failure, limits: ['hidesFailure'] },
  { title: 'a crash', play: crash, limits: ['hidesCrash'] },
  { title: 'a cancel', play: cancel, limits: ['blocks', 'refusesCancel', 'ignoresCancel'] },
  { title: 'eight tasks at once', play: eightAtOnce, limits: ['oneAtATime'] },
];
