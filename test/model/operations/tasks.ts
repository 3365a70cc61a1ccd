// What the agent does with its tasks, and what users change about them.
import fc from 'fast-check';
import { committed, demandSame, eventsOf, expectSame } from '../checks.js';
import { hasEnded, refOf } from '../model.js';
import { Breach } from '../world.js';
import { customer, describeLabels, ending, flag, pick, picked, stage } from './choices.js';

const OPEN = ['working', 'input-required'];

async function push(remote, bodies) {
  for (const { status, body } of await remote.push(bodies))
    if (status !== 202)
      throw new Breach("An open task's push is taken", `${remote.taskId} got ${status} ${body.code}`);
}

/** With `isBare`, only the status is pushed, so the result must come by a fetch. */
export async function moveTask(world, task, state, isBare = false) {
  const remote = world.agent.taskOf(task);
  world.model.move(task, state);
  await push(remote, remote.move(state).slice(isBare ? -1 : 0));
  await committed(world, task);
}

/** An agent that is away moves no task. */
const movable = ({ model }, ...states) => (model.isAgentAway ? [] : model.kept(...states));

export const tasks = {
  ask: {
    weight: 3,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const task = picked(movable(world, 'working'), place);
      if (!task) return;
      say(`${task.taskId} asks a question`);
      await moveTask(world, task, 'input-required');
    },
  },

  finish: {
    weight: 7,
    choices: { pick, ending, isBare: flag },
    async play(world, { pick: place, ending: state, isBare }, say) {
      const task = picked(movable(world, ...OPEN), place);
      if (!task) return;
      say(`${task.taskId} ends as ${state}${isBare ? ', and pushes only its status' : ''}`);
      await moveTask(world, task, state, isBare);
    },
  },

  /** The ending is pushed, and the fetch that confirms it is slow. */
  finishSlowly: {
    weight: 1,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const { model, inbox } = world;
      const task = picked(movable(world, 'working'), place);
      if (!task) return;
      say(`${task.taskId} ends as completed, and the agent is slow to confirm it`);
      const remote = world.agent.taskOf(task);
      const stillOpen = model.kept(...OPEN).length;
      let confirm;
      remote.slowFetch = new Promise((resolve) => (confirm = resolve));
      try {
        model.move(task, 'completed');
        const pushes = remote.move('completed');
        await push(remote, pushes);
        await world.eventually('A pushed ending is recorded', async () => {
          const { items } = await inbox.notifications.list({ ...refOf(task), limit: 1000 });
          expectSame(
            'the last push',
            items.some(({ state }) => state === 'completed'),
            true,
          );
        });
        // The count is read first: if the event is still missing after that, it was missing when it was counted.
        const { open } = (await inbox.counts()).tasks;
        if (!(await eventsOf(world, task)).some(({ type }) => type === 'task.completed'))
          demandSame('A task counts as open until its terminal event', 'the open count', open, stillOpen);
      } finally {
        confirm();
      }
      await committed(world, task);
    },
  },

  /** Nothing waits for these pushes, since they must change nothing, whatever they race with. */
  pushLate: {
    weight: 4,
    choices: { pick, which: fc.constantFrom('last', 'first', 'all', 'stray') },
    async play(world, { pick: place, which }, say) {
      // After retention, a push rightly starts a new record.
      const task = picked(
        world.model.tasks.filter(({ gone }) => gone !== 'expired'),
        place,
      );
      if (!task) return;
      const remote = world.agent.taskOf(task);
      const { pushes, taskId, secret } = remote;
      const artifact = { artifactId: 'stray', parts: [{ kind: 'text', text: `${secret}stray` }] };
      const [text, bodies] = {
        last: ['its last push again', pushes.slice(-1)],
        first: ['its first push late', pushes.slice(0, 1)],
        all: ['all its pushes again, newest first', pushes.toReversed()],
        stray: [
          'content for another context',
          [{ kind: 'artifact-update', taskId, contextId: 'other', artifact }],
        ],
      }[which];
      say(`${taskId} sends ${text}`);
      for (const { status, body } of await remote.push(bodies))
        if (status === 202) world.latePushes.push({ task, receiptId: body.receiptId });
      remote.pushes = pushes;
    },
  },

  relabel: {
    weight: 4,
    choices: { pick, labels: fc.oneof(fc.record({ stage }), fc.record({ customer })) },
    async play({ model, inbox }, { pick: place, labels }, say) {
      const task = picked(
        model.kept().filter((each) => !model.isArchiveAway || !hasEnded(each)),
        place,
      );
      if (!task) return;
      say(`relabel ${task.taskId} with ${describeLabels(labels)}`);
      task.labels = { ...task.labels, ...labels };
      const record = await inbox.tasks.update(refOf(task), { labels });
      demandSame('A change shows in the record', `the labels of ${task.taskId}`, record.labels, task.labels);
    },
  },
};
