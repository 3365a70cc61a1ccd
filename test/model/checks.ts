// Holds the product against the model.
import assert from 'node:assert/strict';
import { text as readText } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { resultOf } from '../../src/index.js';
import { AGENT, CUSTOMERS, hasEnded, refOf } from './model.js';
import { nameOf } from './subscriber-model.js';
import { Breach } from './world.js';

const ALL = { limit: 1000 };
/** The inbox's own word that it owes nothing more must stand for this many looks, since it reads several keys. */
const LOOKS_TO_BE_SURE = 20;

const differs = (what, actual, expected) =>
  `${what} is ${JSON.stringify(actual)}, and must be ${JSON.stringify(expected)}`;

/** For what may take a while to come true, inside `world.eventually`. */
export function expectSame(what, actual, expected) {
  assert(isDeepStrictEqual(actual, expected), differs(what, actual, expected));
}

/** For what must be true at once. */
export function demandSame(rule, what, actual, expected) {
  if (!isDeepStrictEqual(actual, expected)) throw new Breach(rule, differs(what, actual, expected));
}

/** Resolves to `accepted`, or to the code of the call's error. */
export const outcomeOf = (call) =>
  call.then(
    () => 'accepted',
    (error) => error.code ?? Promise.reject(error),
  );

export async function eventsOf({ inbox }, task) {
  const { items } = await inbox.tasks.events(refOf(task), { ...ALL, content: false });
  // On a slow machine a confirmation comes after the ending.
  return items.filter(({ type }) => type !== 'task.confirmed');
}

/** Each operation waits for its events to be committed. So the model knows the labels and filters of that moment. */
export function committed(world, task) {
  return world.eventually('A task has the events of its story', async () => {
    const types = (await eventsOf(world, task)).map(({ type }) => type);
    expectSame(`the list for ${task.taskId}`, types, world.model.record(task).events);
    const { data } = await world.inbox.tasks.get(refOf(task), { content: false });
    expectSame(`the data of ${task.taskId}`, data, { secret: task.secret });
  });
}

/** A step can end a group, and so cancel other tasks. This waits for all of that, and holds each group against the model. */
export async function groupsSettled(world) {
  const { model, inbox } = world;
  for (const task of model.kept('canceled').filter(({ isSettled }) => !isSettled)) {
    await committed(world, task);
    task.isSettled = true;
  }
  for (const group of model.keptGroups())
    await world.eventually('A group stands as its members do', async () => {
      const { state, members } = await inbox.groups.get(group.id, { content: false });
      const expected = group.members.map((member) => {
        const task = model.tasks.find((each) => each.request === member);
        if (member.status === 'gone') return 'failed';
        return member.ending ?? (task?.state === 'input-required' ? 'question' : 'open');
      });
      expectSame(
        group.id,
        [state, Object.values(members).map((each) => each.state)],
        [group.state, expected],
      );
      assert(state === 'open' || (await world.hasTold(group)), `${group.id} has no event`);
    });
}

/** The tasks in which the inbox says that a subscriber has events to get. Undefined while a replay looks for more. */
export async function backlogOf({ inbox }, { name }) {
  if ((await inbox.subscribers.get(name)).replays > 0) return undefined;
  return (await inbox.subscribers.backlog(name, ALL)).items.map(({ taskId }) => taskId);
}

export async function checkDeliveries(world) {
  const rule = 'A subscriber gets all that it is owed';
  const { model } = world;
  for (const subscriber of model.subscribers.values()) {
    let looks = 0;
    await world.eventually(rule, async () => {
      if (subscriber.due(model.isArchiveAway).length === 0) return;
      const backlog = await backlogOf(world, subscriber);
      const due = subscriber.due(model.isArchiveAway);
      const dropped = due.find(({ event }) => backlog && !backlog.includes(event.task.taskId));
      looks = dropped ? looks + 1 : 0;
      if (looks > LOOKS_TO_BE_SURE)
        throw new Breach(
          rule,
          `${subscriber.name} lacks ${nameOf(dropped.event)}, which is not in its backlog`,
        );
      assert(
        due.length === 0,
        `${subscriber.name} lacks ${due.map(({ event }) => nameOf(event)).join(', ')}`,
      );
    });
  }
}

async function recordOf(world, task) {
  const record = await world.inbox.tasks.get(refOf(task));
  if (!record) return undefined;
  const { state, labels, data, openQuestion } = record;
  const events = (await eventsOf(world, task)).map(({ type }) => type);
  const result = state === 'completed' ? resultOf(record).text : '';
  const files = [];
  for (const n of resultOf(record).files.keys())
    files.push(await readText(await world.inbox.tasks.file(record, n)));
  return { state, labels, data, result, files, hasQuestion: openQuestion !== undefined, events };
}

async function checkRecord(world, task) {
  const rule = 'A record says what happened';
  const { model } = world;
  await world.eventually(rule, async () => {
    try {
      expectSame(task.taskId, await recordOf(world, task), task.gone ? undefined : model.record(task));
    } catch (error) {
      if (!error.code?.startsWith('archive_')) throw error;
      if (model.isArchiveAway && hasEnded(task) && !task.gone) return;
      // The volume is there, so nothing will bring a missing object back.
      throw error.code === 'archive_damaged' || error.message.includes('ENOENT')
        ? new Breach('An archived task can be read', `${task.taskId}: ${error.message}`)
        : error;
    }
  });
}

async function countsOf({ inbox }, labels) {
  const label = Object.entries(labels).map((pair) => pair.join(':'));
  const { tasks, requests } = await inbox.counts({ label });
  const { items } = await inbox.tasks.list({ label, content: false, ...ALL });
  const { open, working, completed, failed, canceled } = tasks;
  return {
    open,
    working,
    'input-required': tasks['input-required'],
    completed,
    failed,
    canceled,
    // A queued request is pending during each try at an agent that is away.
    unsent: requests.queued + requests.pending,
    refused: requests.failed,
    unknown: requests.unknown,
    listed: items.map(({ taskId }) => taskId).sort(),
  };
}

async function checkCounts(world) {
  for (const labels of [{}, { stage: 'review' }, ...CUSTOMERS.map((customer) => ({ customer }))])
    await world.eventually('Counts and lists agree with the records', async () =>
      expectSame(
        `the count of ${JSON.stringify(labels)}`,
        await countsOf(world, labels),
        world.model.counts(labels),
      ),
    );
}

function checkMessages({ model, agent }) {
  for (const request of model.requests) {
    const task = model.tasks.find((each) => each.request === request);
    const expected = task?.events.filter(({ type }) => type === 'task.working').length ?? 0;
    const actual = agent.taskOf(request)?.messages ?? 0;
    demandSame('The agent gets each message once', `the number for ${request.taskId}`, actual, expected);
  }
}

export function expectNoTrace(places, secrets) {
  for (const secret of secrets) {
    const found = places.filter(({ text }) => text.includes(secret)).map(({ place }) => place);
    assert(found.length === 0, `"${secret}" is still in ${found.join(', ')}`);
  }
}

async function checkGone(world) {
  const { model, archive, inbox } = world;
  const gone = model.requestsThatAre('gone');
  if (gone.length === 0 && model.keptGroups().length === model.groups.length) return;
  await world.eventually('Nothing is left of what was erased or has expired', async () => {
    const keys = await world.readRedis();
    const places = [...keys, ...(await archive.read())];
    // While its volume is away, nobody can delete from the archive.
    expectNoTrace(
      model.isArchiveAway ? keys : places,
      [...gone, ...model.groups.filter((group) => group.gone)]
        .filter(({ mayLeaveTrace }) => !mayLeaveTrace)
        .map(({ secret }) => secret),
    );
    for (const { messageId } of gone)
      if (!model.requests.some((each) => each.messageId === messageId && each.status !== 'gone'))
        expectSame(`the request ${messageId}`, await inbox.requests.get(AGENT, messageId), undefined);
    // A search that could not read packs, objects or copies would pass whatever they held.
    for (const result of model.kept('completed').flatMap((task) => [task.result, ...task.files.slice(1)]))
      assert(
        places.some(({ text }) => text.includes(result)),
        `the search does not find "${result}", which is kept`,
      );
  });
}

export async function checkAll(world) {
  await checkDeliveries(world);
  await Promise.all(world.model.tasks.map((task) => checkRecord(world, task)));
  await checkCounts(world);
  checkMessages(world);
  await checkGone(world);
}

/** Once nothing is away, paused or failing, no subscriber may be left with a backlog or a dead letter. */
export async function checkNothingOwed(world) {
  for (const { name } of world.model.subscribers.values())
    await world.eventually('A backlog empties', async () => {
      const { backlog, replays, deadLetters } = await world.inbox.subscribers.get(name);
      expectSame(name, { backlog, replays, deadLetters }, { backlog: 0, replays: 0, deadLetters: 0 });
    });
}
