// Packing, archiving, erasure and retention. An operator gets the first and last by restarting the worker with other
// settings, so that is what these operations do.
import assert from 'node:assert/strict';
import { checkDeliveries, expectNoTrace, expectSame } from '../checks.js';
import { AGENT, hasEnded, refOf } from '../model.js';
import { Breach } from '../world.js';
import { customer, pick, picked } from './choices.js';

const ONE_MS_IN_DAYS = 1 / 86_400_000;

const ended = (model) => model.kept().filter(hasEnded);

/** From now on, ended tasks move by themselves, while later steps go on. */
async function moveTasks(world, settings) {
  const { model } = world;
  Object.assign(world.workerSettings, settings);
  await world.restartWorker();
  await checkDeliveries(world);
  // A task stays live until every subscriber has passed it.
  const isPassing = ({ isPaused, isAway, present }) => !isPaused && !isAway && present.size > 0;
  if (model.isArchiveAway || ![...model.subscribers.values()].every(isPassing)) return;
  const place = world.workerSettings.archiveUrl ? 'archived' : 'packed';
  for (const task of ended(model).filter((each) => model.unpaid(each).length === 0)) {
    await world.eventually('A task at rest is packed and archived', async () =>
      expectSame(task.taskId, await world.placeOf(task), place),
    );
    world.hasArchived ||= place === 'archived';
  }
}

/** A push that is applied after its task has expired rightly starts a new record. */
async function latePushesApplied(world) {
  await world.eventually('An acknowledged push is applied', async () => {
    const { items } = await world.inbox.notifications.list({ limit: 1000 });
    const waiting = world.latePushes.find(
      ({ task, receiptId }) => !task.gone && !items.some(({ id }) => id === receiptId),
    );
    assert(!waiting, `a late one of ${waiting?.task.taskId} has no verdict`);
  });
}

const exists = async ({ inbox }, task) =>
  Boolean(
    await (task.members
      ? inbox.groups.get(task.id, { content: false })
      : inbox.tasks.get(refOf(task), { content: false })),
  );

export const storage = {
  pack: {
    weight: 1,
    async play(world, _choices, say) {
      say('restart the worker, to pack ended tasks');
      await moveTasks(world, { packAfterMs: 0 });
    },
  },

  archive: {
    weight: 3,
    async play(world, _choices, say) {
      if (world.hasArchived) return;
      say('restart the worker, to archive ended tasks');
      await moveTasks(world, { packAfterMs: 0, archiveUrl: world.archive.url });
    },
  },

  archiveAway: {
    weight: 3,
    async play(world, _choices, say) {
      // Before its first object, an archive is an empty folder too.
      if (!world.hasArchived || world.model.isArchiveAway) return;
      say("the archive's volume goes away, and leaves its mount point");
      world.model.isArchiveAway = true;
      world.archive.goAway();
    },
  },

  archiveBack: {
    weight: 2,
    isRepair: true,
    async play({ model, archive }, _choices, say) {
      if (!model.isArchiveAway) return;
      say("the archive's volume comes back");
      model.isArchiveAway = false;
      archive.comeBack();
    },
  },

  eraseTask: {
    weight: 2,
    choices: { pick },
    async play({ model, inbox }, { pick: place }, say) {
      const task = picked(model.kept(), place);
      if (!task) return;
      say(`erase ${task.taskId}`);
      model.remove(task, 'erased');
      await inbox.tasks.delete(refOf(task));
    },
  },

  eraseLabel: {
    weight: 1,
    choices: { customer },
    async play(world, labels, say) {
      const { model, inbox } = world;
      const label = `customer:${labels.customer}`;
      say(`erase ${label}`);
      for (const task of [...model.keptGroups(), ...model.kept()])
        if (task.labels.customer === labels.customer) model.remove(task, 'erased');
      for (const status of ['queued', 'failed'])
        for (const request of model.requestsThatAre(status, labels)) model.removeRequest(request);
      const rule = 'A label can be erased';
      await world.eventually(rule, () =>
        inbox.tasks.deleteMany({ label }).catch((error) => {
          // The caller is told to try again while a request is on its way.
          throw error.code === 'request_conflict' ? error : new Breach(rule, error.message);
        }),
      );
    },
  },

  expire: {
    weight: 1,
    async play(world, _choices, say) {
      const { model } = world;
      if (model.isArchiveAway) return;
      say('let the retention period pass');
      await checkDeliveries(world);
      await latePushesApplied(world);
      const endedGroups = model.keptGroups().filter(({ state }) => state !== 'open');
      const dueGroups = endedGroups.filter((group) => model.unpaid(group).length === 0);
      const isFree = ({ group }) => !group || group.gone || dueGroups.includes(group);
      const due = ended(model).filter((task) => model.unpaid(task).length === 0 && isFree(task.request));
      const requests = [
        ...due.map(({ request }) => request),
        ...model.requestsThatAre('failed').filter(isFree),
      ];
      await world.restartWorker({ retentionDays: ONE_MS_IN_DAYS });
      await world.eventually('What is owed to nobody expires', async () => {
        for (const task of due) assert(!(await exists(world, task)), `${task.taskId} is still there`);
        expectNoTrace(
          await world.readRedis(),
          [...requests, ...dueGroups].map(({ secret }) => secret),
        );
      });
      await world.restartWorker();

      for (const request of requests) request.status = 'gone';
      for (const request of model.requestsThatAre('failed'))
        if (!(await world.inbox.requests.get(AGENT, request.messageId)))
          Object.assign(request, { status: 'gone', mayLeaveTrace: true });
      for (const task of [...endedGroups, ...ended(model)]) {
        if (await exists(world, task)) continue;
        if (task.request.group && !task.request.group.gone)
          throw new Breach('A member stays while its group does', `${task.taskId} has expired`);
        if (model.unpaid(task).some(({ isRequired }) => isRequired))
          throw new Breach('A task stays while it is owed', `${task.taskId ?? task.id} has expired`);
        // Nothing waited for this one, so the restart may have come before the events of its request expired.
        task.request.mayLeaveTrace = !due.includes(task);
        model.remove(task, 'expired');
      }
    },
  },
};
