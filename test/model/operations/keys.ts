// What customers do over HTTP, each with a key that is limited to its label.
import { committed, demandSame, expectSame } from '../checks.js';
import { AGENT, CUSTOMERS, refOf } from '../model.js';
import { customer, pick, picked, stage } from './choices.js';

const BASE = `/v1/agents/${AGENT}`;

async function callAs(world, name, method, path, body?) {
  world.keys[name] ??= await world.inbox.keys.create({
    name,
    can: ['read', 'send', 'reply', 'cancel', 'admin'],
    labels: { customer: name },
  });
  const headers = { authorization: `Bearer ${world.keys[name].token}` };
  const response = await fetch(world.service.url + path, {
    method,
    headers,
    body: body && JSON.stringify(body),
  });
  return { status: response.status, body: await response.json().catch(() => undefined) };
}

export const keys = {
  /** Both customers count their messageIds from 1. */
  sendWithKey: {
    weight: 3,
    choices: { customer, stage },
    async play(world, labels, say) {
      const { model, inbox } = world;
      if (model.isAgentAway) return;
      const messageId = `own-${model.requests.filter((each) => each.sentBy === labels.customer).length + 1}`;
      const request = Object.assign(model.addRequest({ labels }), { sentBy: labels.customer });
      say(`${labels.customer} sends its ${messageId} for ${request.taskId}`);
      const task = model.begin(request);
      const { secret } = request;
      const body = { text: `${secret}prompt`, messageId, data: { secret }, labels: { stage: labels.stage } };
      const answer = (await callAs(world, labels.customer, 'POST', `${BASE}/messages`, body)).body;
      demandSame(
        "A key's messageIds are its own",
        'the request',
        [answer.messageId, answer.taskId],
        [messageId, task.taskId],
      );
      await committed(world, task);
      request.messageId = (await inbox.tasks.requests(refOf(task))).items[0].messageId;
    },
  },

  readWithKey: {
    weight: 2,
    choices: { customer },
    async play(world, labels, say) {
      const { model } = world;
      say(`${labels.customer} lists and counts what it has`);
      const get = async (path) => (await callAs(world, labels.customer, 'GET', path)).body;
      await world.eventually('A key sees all that has its labels, and no more', async () => {
        const { open, listed } = model.counts(labels);
        const groups = model.keptGroups().filter((group) => group.labels.customer === labels.customer);
        const idsIn = async (list, field) =>
          (await get(`${list}?content=false&limit=1000`)).items.map((item) => item[field]).sort();
        expectSame(
          `what ${labels.customer} sees`,
          [
            (await get('/v1/counts')).tasks.open,
            await idsIn('/v1/tasks', 'taskId'),
            await idsIn('/v1/groups', 'id'),
          ],
          [open, listed, groups.map(({ id }) => id).sort()],
        );
      });
    },
  },

  /** Any of these that got through would also break the model's other checks. */
  reachWithKey: {
    weight: 2,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const task = picked(world.model.kept(), place);
      if (!task) return;
      const other = CUSTOMERS.find((each) => each !== task.labels.customer);
      say(`${other} tries to read, answer, cancel, refer to and erase ${task.taskId}`);
      const [path, request] = [`${BASE}/tasks/${task.taskId}`, `${BASE}/requests/${task.request.messageId}`];
      for (const [method, url, body] of [
        ['GET', path],
        ['GET', `${path}/files/0`],
        ['GET', `${request}/outcome`],
        ['GET', `${BASE}/contexts/context-${task.taskId}`],
        ['POST', `${path}/reply`, { text: 'Yes' }],
        ['POST', `${path}/cancel`],
        ['POST', `${request}/cancel`],
        ['POST', `${BASE}/messages`, { text: 'Hi', referenceTaskIds: [task.taskId] }],
        ['DELETE', path],
      ])
        demandSame(
          "A key reaches nothing of another's",
          JSON.stringify([method, url]),
          (await callAs(world, other, method, url, body)).status,
          404,
        );
    },
  },
};
