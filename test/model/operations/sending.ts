// What users send, and the agent's outages.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { committed, demandSame, eventsOf, outcomeOf } from '../checks.js';
import { AGENT, CUSTOMERS, refOf } from '../model.js';
import { customer, describeLabels, ending, flag, outage, pick, picked, stage } from './choices.js';
import { moveTask } from './tasks.js';

/** How far the pushes beat the send's answer. No outcome depends on it, but with less the inbox is seldom tried. */
const HEAD_START_MS = 300;
/** The inbox waits for a send's answer only for a bounded time. A machine that takes this long may have passed it. */
const SLOW_ANSWER_MS = 2000;

/** Enough tasks that their failures can open a circuit breaker. */
const BATCH = 6;

const call = ({ inbox }, { messageId, secret, labels }, options) =>
  inbox.send(AGENT, `${secret}prompt`, { messageId, labels, data: { secret }, ...options });

/** Sends a request that is new, or has failed. */
async function send(world, request, queue) {
  const { model } = world;
  const task = model.isAgentAway ? undefined : model.begin(request);
  if (!task) request.status = queue ? 'queued' : 'failed';
  const status = await call(world, request, { queue }).then(
    (sent) => sent.status,
    (error) => error.request?.status ?? Promise.reject(error),
  );
  demandSame('A send has its outcome', request.messageId, status, queue ? 'queued' : request.status);
  if (task) await committed(world, task);
  return task;
}

const describe = ({ messageId, taskId, labels, isShared }, queue) =>
  `${queue ? 'queue' : 'send'} ${messageId} for ${taskId} with ${describeLabels(labels)}` +
  (isShared ? ', on the shared webhook' : '');

async function reply(world, task, options) {
  const { model, inbox } = world;
  model.move(task, 'working');
  await inbox.reply(refOf(task), `${task.secret}answer ${task.questions}`, options);
  await committed(world, task);
}

async function refusedReply(world, task, options, code) {
  const outcome = await outcomeOf(world.inbox.reply(refOf(task), `${task.secret}another answer`, options));
  demandSame('A reply answers only the question that its author saw', 'the outcome', outcome, code);
}

const questionsOf = async (world, task) =>
  (await eventsOf(world, task)).filter(({ type }) => type === 'task.input-required');

const waiting = ({ model }) => (model.isAgentAway ? [] : model.kept('input-required'));

const hasAnsweredQuestion = ({ state, questions }) => questions > (state === 'input-required' ? 1 : 0);

export const sending = {
  send: {
    weight: 8,
    choices: {
      customer,
      stage,
      queue: flag,
      isShared: flag,
      next: fc.constantFrom('working', 'working', 'input-required', 'completed'),
    },
    async play(world, { queue, isShared, next, ...labels }, say) {
      const request = world.model.addRequest({ labels, isShared });
      say(describe(request, queue));
      const task = await send(world, request, queue);
      if (!task || next === 'working') return;
      say(`${task.taskId} goes on to ${next}`);
      await moveTask(world, task, next);
    },
  },

  sendBatch: {
    weight: 1,
    choices: { customer, stage },
    async play(world, labels, say) {
      const requests = Array.from({ length: BATCH }, () => world.model.addRequest({ labels }));
      say(`queue ${requests.map(({ messageId }) => messageId).join(', ')} with ${describeLabels(labels)}`);
      await Promise.all(requests.map((request) => send(world, request, true)));
    },
  },

  /** The agent pushes before it answers the send, and may even end the task first. */
  sendOvertaken: {
    weight: 2,
    choices: { customer, stage, isShared: flag, ends: flag, ending },
    async play(world, { isShared, ends, ending: state, ...labels }, say) {
      const { model } = world;
      if (model.isAgentAway) return;
      const request = model.addRequest({ labels, isShared });
      say(`${describe(request, false)}; the agent pushes ${ends ? state : 'working'} before it answers`);
      const task = model.begin(request);
      if (ends) model.move(task, state);
      let pushed;
      request.beforeAnswer = (remote, pushes) => {
        pushed = remote.push([...pushes, ...(ends ? remote.move(state) : [])]);
        pushed.catch(() => {});
        return sleep(HEAD_START_MS);
      };
      const slow = setTimeout(() => {
        task.mayLackTerms = true;
        for (const subscriber of model.subscribers.values()) subscriber.excuse(task);
      }, SLOW_ANSWER_MS);
      try {
        await call(world, request);
        await pushed;
        await committed(world, task);
      } finally {
        clearTimeout(slow);
      }
    },
  },

  /** The same `messageId`, content and labels. */
  sendAgain: {
    weight: 2,
    choices: { pick, queue: flag },
    async play(world, { pick: place, queue }, say) {
      const { model } = world;
      const chosen = picked(model.requests, place);
      if (!chosen) return;
      let request = model.requests.findLast(({ messageId }) => messageId === chosen.messageId);
      if (request.isCanceled && request.status === 'failed') {
        say(`send ${request.messageId} again, which was canceled`);
        const outcome = await outcomeOf(call(world, request, { queue }));
        return demandSame('A canceled message stays unsent', 'the outcome', outcome, 'request_canceled');
      }
      // A messageId protects only for as long as its request is kept.
      if (request.status === 'gone') request = model.addRequest(request);
      else if (request.status !== 'failed') {
        say(`send ${request.messageId} again`);
        const { taskId } = await call(world, request, { queue: queue || request.status === 'queued' });
        const expected = request.status === 'answered' ? request.taskId : undefined;
        return demandSame('A repeated send gives the first outcome', 'its task', taskId, expected);
      }
      say(`once more, ${describe(request, queue)}`);
      await send(world, request, queue);
    },
  },

  sendAsOtherCustomer: {
    weight: 1,
    choices: { pick, queue: flag },
    async play(world, { pick: place, queue }, say) {
      const request = picked(
        world.model.requests.filter(({ status }) => status !== 'gone'),
        place,
      );
      if (!request) return;
      const labels = {
        ...request.labels,
        customer: CUSTOMERS.find((each) => each !== request.labels.customer),
      };
      say(`send ${request.messageId} again with ${describeLabels(labels)}`);
      const outcome = await outcomeOf(
        call(world, request, { labels, queue: queue || request.status === 'queued' }),
      );
      demandSame(
        "A messageId never gives another customer's request",
        'the outcome',
        outcome,
        'message_conflict',
      );
    },
  },

  reply: {
    weight: 4,
    choices: { pick, asksAgain: flag },
    async play(world, { pick: place, asksAgain }, say) {
      const task = picked(waiting(world), place);
      if (!task) return;
      say(`reply to ${task.taskId}${asksAgain ? ', which asks again' : ''}`);
      await reply(world, task, { inReplyTo: (await questionsOf(world, task)).at(-1).id });
      if (asksAgain) await moveTask(world, task, 'input-required');
    },
  },

  replyWithoutQuestion: {
    weight: 2,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const task = picked(waiting(world), place);
      if (!task) return;
      say(`reply to ${task.taskId} without inReplyTo`);
      await (task.questions > 1
        ? refusedReply(world, task, {}, 'question_required')
        : reply(world, task, {}));
    },
  },

  replyToOldQuestion: {
    weight: 1,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const task = picked(world.model.kept('working', 'input-required').filter(hasAnsweredQuestion), place);
      if (!task) return;
      say(`reply to the first question of ${task.taskId} with another answer`);
      await refusedReply(
        world,
        task,
        { inReplyTo: (await questionsOf(world, task))[0].id },
        'question_answered',
      );
    },
  },

  agentAway: {
    weight: 1,
    choices: { outage },
    async play({ model, agent }, { outage: how }, say) {
      if (model.isAgentAway) return;
      say(`the agent goes away (${how})`);
      model.isAgentAway = true;
      await agent.goAway(how);
    },
  },

  agentBack: {
    weight: 4,
    isRepair: true,
    async play(world, _choices, say) {
      const { model, agent } = world;
      if (!model.isAgentAway) return;
      say('the agent comes back');
      model.isAgentAway = false;
      const tasks = model.requestsThatAre('queued').map((request) => model.begin(request));
      for (const { request } of model.kept()) if (request.isCanceled) model.cancel(request);
      await agent.comeBack();
      for (const task of tasks) await committed(world, task);
    },
  },
};
