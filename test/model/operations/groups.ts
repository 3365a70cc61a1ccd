// Groups, and the canceling of requests. After each step, `groupsSettled` waits for what follows from them.
import fc from 'fast-check';
import { committed, demandSame, expectSame } from '../checks.js';
import { AGENT } from '../model.js';
import { customer, describeLabels, flag, pick, picked, stage } from './choices.js';

function create({ inbox }, { id, secret, labels, members, until, cancelRest }) {
  const entries = members.map((member) => [
    member.messageId,
    {
      agent: AGENT,
      text: `${member.secret}prompt`,
      messageId: member.messageId,
      data: { secret: member.secret },
    },
  ]);
  return inbox.groups.create(id, {
    members: Object.fromEntries(entries),
    labels,
    until,
    cancelRest,
    data: { secret },
  });
}

export const groups = {
  createGroup: {
    weight: 4,
    choices: {
      customer,
      stage,
      size: fc.constantFrom(1, 2, 3),
      until: fc.constantFrom('all', 'any'),
      cancelRest: flag,
    },
    async play(world, { size, until, cancelRest, ...labels }, say) {
      const { model } = world;
      const members = Array.from({ length: size }, () => model.addRequest({ labels }));
      const group = model.addGroup(members, { labels, until, cancelRest });
      const names = members.map(({ taskId }) => taskId).join(', ');
      say(
        `create ${group.id} for ${until} of ${names} with ${describeLabels(labels)}${cancelRest ? ', canceling the rest' : ''}`,
      );
      const tasks = model.isAgentAway ? [] : members.map((member) => model.begin(member));
      await create(world, group);
      for (const task of tasks) await committed(world, task);
    },
  },

  createGroupAgain: {
    weight: 1,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const group = picked(world.model.keptGroups(), place);
      // The answer has the members' results, which may be archived.
      if (!group || world.model.isArchiveAway) return;
      say(`create ${group.id} again`);
      demandSame(
        'The same id and body is the same group',
        'its state',
        (await create(world, group)).state,
        group.state,
      );
    },
  },

  cancelGroup: {
    weight: 1,
    choices: { pick },
    async play({ model, inbox }, { pick: place }, say) {
      const group = picked(model.keptGroups(), place);
      if (!group || model.isArchiveAway) return;
      say(`cancel ${group.id}`);
      model.endGroup(group, 'canceled');
      await inbox.groups.cancel(group.id);
    },
  },

  cancelRequest: {
    weight: 2,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const { model, inbox } = world;
      const request = picked(
        [...model.requestsThatAre('queued'), ...model.requestsThatAre('answered')],
        place,
      );
      if (!request) return;
      say(`cancel ${request.messageId}`);
      model.cancel(request);
      await inbox.requests.cancel(AGENT, request.messageId);
      // A try that was under way must end before the agent comes back.
      await world.eventually('A canceled request leaves the queue', async () =>
        expectSame(
          request.messageId,
          (await inbox.requests.get(AGENT, request.messageId)).status,
          request.status,
        ),
      );
    },
  },
};
