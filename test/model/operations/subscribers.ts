// What applications and operators do with subscribers.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { backlogOf, checkDeliveries } from '../checks.js';
import { SubscriberModel } from '../subscriber-model.js';
import { ENDPOINT } from '../world.js';
import { customer, describeLabels, flag, outage, pick, picked } from './choices.js';

/** Quick retries, and so many that no event becomes a dead letter. */
const RETRY = { attempts: 1000, delayMs: 25 };
/** With more, a replay to a subscriber that is paused waits before it looks for the rest. */
const MAX_REPLAYED_TASKS = 20;
const PROCESSES = ['A', 'B'];

const events = fc.constantFrom(
  ['task.*', 'artifact.*', 'group.*'],
  ['task.*'],
  ['task.canceled', 'group.ended'],
  ['task.completed'],
  ['task.completed', 'task.failed'],
  ['task.input-required', 'artifact.completed'],
);
const labels = fc.constantFrom({}, {}, { stage: 'review' }, { customer: 'acme' });

const all = ({ model }) => [...model.subscribers.values()];
const withHandlers = (world) => all(world).filter(({ name }) => name !== ENDPOINT);

const describe = (registration) =>
  `${registration.events.join(', ')} ${describeLabels(registration.labels)}`.trim();

/** Waits until the inbox has found the past events. Until then, a change of labels would race with its search. */
const pastFound = (world, subscriber) =>
  world.eventually('A replay finds its events', async () =>
    assert(await backlogOf(world, subscriber), `that of ${subscriber.name} is still looking`),
  );

async function stop(world, subscriber, process) {
  const key = `${subscriber.name} ${process}`;
  subscriber.stop(process);
  await world.subscriptions.get(key)?.stop();
  world.subscriptions.delete(key);
}

/** Tells the inbox of the subscriber's last registration. */
async function register(world, { name, last }, process, from?) {
  const options = { labels: last.labels, retry: RETRY, from };
  if (name === ENDPOINT)
    return world.inbox.subscribers.set(name, { url: world.endpoint.url, events: last.events, ...options });
  const handler = (event) => {
    const refusal = world.receive(name, event);
    if (refusal) throw new Error(refusal);
  };
  const handlers = Object.fromEntries(last.events.map((pattern) => [pattern, handler]));
  const inbox = await world.process(process);
  world.subscriptions.set(`${name} ${process}`, await inbox.subscribe(name, handlers, options));
}

async function deploy(world, subscriber, process, registration) {
  if (subscriber.name !== ENDPOINT) await stop(world, subscriber, process);
  subscriber.register(process, registration);
  await register(world, subscriber, process);
}

export const subscribers = {
  subscribe: {
    weight: 3,
    choices: { pick, events, labels, isFromStart: flag },
    async play(world, { pick: place, isFromStart, ...registration }, say) {
      const { model } = world;
      const name = picked(
        ['billing', ENDPOINT, 'audit'].filter((each) => !model.subscribers.has(each)),
        place,
      );
      if (!name) return;
      const from = isFromStart && !model.isArchiveAway ? 'start' : 'now';
      say(`${name} subscribes to ${describe(registration)}, from ${from}`);
      const subscriber = new SubscriberModel(name);
      model.subscribers.set(name, subscriber);
      subscriber.register('A', registration);
      if (from === 'start') subscriber.catchUp([...model.kept(), ...model.keptGroups()]);
      await register(world, subscriber, 'A', from);
      await pastFound(world, subscriber);
    },
  },

  /** One process of a subscriber starts with other handlers or filters, while the other keeps its own. */
  changeHandlers: {
    weight: 3,
    choices: { pick, process: fc.constantFrom(...PROCESSES), events, labels },
    async play(world, { pick: place, process: chosen, ...registration }, say) {
      const subscriber = picked(all(world), place);
      if (!subscriber) return;
      const process = subscriber.name === ENDPOINT ? 'A' : chosen;
      say(`${subscriber.name} changes to ${describe(registration)} in process ${process}`);
      await deploy(world, subscriber, process, registration);
    },
  },

  stopProcess: {
    weight: 1,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const running = withHandlers(world).flatMap((each) =>
        [...each.present.keys()].map((key) => [each, key]),
      );
      const [subscriber, process] = picked(running, place) ?? [];
      if (!subscriber) return;
      say(`${subscriber.name} stops in process ${process}`);
      await stop(world, subscriber, process);
    },
  },

  startProcesses: {
    weight: 1,
    isRepair: true,
    async play(world, _choices, say) {
      for (const subscriber of withHandlers(world)) {
        const { name, present, last } = subscriber;
        if ([...present.values()].includes(last)) continue;
        const process = PROCESSES.find((each) => !present.has(each));
        say(`${name} starts again in process ${process}`);
        await deploy(world, subscriber, process, last);
      }
    },
  },

  pause: {
    weight: 2,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const subscriber = picked(
        all(world).filter(({ isPaused }) => !isPaused),
        place,
      );
      if (!subscriber) return;
      say(`pause ${subscriber.name}`);
      subscriber.isPaused = true;
      await world.inbox.subscribers.pause(subscriber.name);
    },
  },

  resume: {
    weight: 2,
    isRepair: true,
    async play(world, _choices, say) {
      for (const subscriber of all(world).filter(({ isPaused }) => isPaused)) {
        say(`resume ${subscriber.name}`);
        subscriber.resume();
        await world.inbox.subscribers.resume(subscriber.name);
      }
    },
  },

  failForCustomer: {
    weight: 2,
    choices: { pick, customer, status: fc.constantFrom(400, 500) },
    async play(world, { pick: place, customer: refused, status }, say) {
      const subscriber = picked(
        all(world).filter(({ refusedCustomer }) => !refusedCustomer),
        place,
      );
      if (!subscriber) return;
      const isEndpoint = subscriber.name === ENDPOINT;
      say(
        `${subscriber.name} ${isEndpoint ? `answers ${status}` : 'throws'} for the tasks sent for ${refused}`,
      );
      subscriber.refusedCustomer = refused;
      if (isEndpoint) world.refusalStatus = status;
    },
  },

  stopFailing: {
    weight: 1,
    isRepair: true,
    async play(world, _choices, say) {
      for (const subscriber of all(world).filter(({ refusedCustomer }) => refusedCustomer)) {
        say(`${subscriber.name} takes all tasks again, and is retried`);
        subscriber.refusedCustomer = undefined;
        await world.inbox.subscribers.retry(subscriber.name);
      }
    },
  },

  endpointAway: {
    weight: 1,
    choices: { outage },
    async play({ model, endpoint }, { outage: how }, say) {
      const subscriber = model.subscribers.get(ENDPOINT);
      if (!subscriber || subscriber.isAway) return;
      say(`the endpoint goes away (${how})`);
      subscriber.isAway = true;
      await endpoint.goAway(how);
    },
  },

  endpointBack: {
    weight: 2,
    isRepair: true,
    async play({ model, endpoint }, _choices, say) {
      const subscriber = model.subscribers.get(ENDPOINT);
      if (!subscriber?.isAway) return;
      say('the endpoint comes back');
      subscriber.isAway = false;
      await endpoint.comeBack();
    },
  },

  replay: {
    weight: 2,
    choices: { pick },
    async play(world, { pick: place }, say) {
      const { model, inbox } = world;
      const subscriber = picked(all(world), place);
      if (
        !subscriber ||
        model.isArchiveAway ||
        model.kept().length + model.keptGroups().length > MAX_REPLAYED_TASKS
      )
        return;
      await checkDeliveries(world);
      // An event that is both owed and replayed could not be told from its copy.
      if (subscriber.unpaid().some(({ isRequired }) => isRequired)) return;
      if ((await backlogOf(world, subscriber))?.length !== 0) return;
      say(`replay all events to ${subscriber.name}`);
      subscriber.replay([...model.kept(), ...model.keptGroups()]);
      await inbox.subscribers.replay(subscriber.name, { since: new Date(0) });
      await pastFound(world, subscriber);
    },
  },
};
