// The real side of one play: an ingest with the API, a worker, two application processes, an agent, an endpoint and an archive.
// Each "process" is an inbox with connections of its own, inside this one. Many worlds share a Redis, by key prefix.
import { readSettings } from '../../src/config/settings.js';
import { createInbox, resultOf } from '../../src/index.js';
import { groupSubject } from '../../src/redis/stores/groups.js';
import { startService } from '../../src/service/service.js';
import { taskSubject } from '../../src/tasks/arrival.js';
import { API_TOKEN, freshOptions } from '../support/inbox.js';
import { until } from '../support/until.js';
import { startAgent } from './agent.js';
import { AGENT, Model } from './model.js';
import { startFileHost, startServer } from './server.js';
import { keysOf, mountArchive, readRedis } from './stored.js';
import { nameOf } from './subscriber-model.js';

export const ENDPOINT = 'endpoint';
const HOUR_MS = 3_600_000;

/** The product has broken a rule. A play is shrunk only to steps that break the same one. */
export class Breach extends Error {
  constructor(rule, details) {
    super(`${rule}: ${details}`);
    this.rule = rule;
  }
}

/** Whether a group's event has its state, and the result of each member that has completed and is still kept. */
function isWhole({ state, members }, group) {
  const hasResult = ({ messageId, secret, status }) =>
    status === 'gone' ||
    members[messageId].state !== 'completed' ||
    members[messageId].text === `${secret}result`;
  return state === group.state && group.members.every(hasResult);
}

export class World {
  model = new Model();
  /** The product's warnings and errors, which a failure shows. */
  logs = new Set();
  /** Late pushes that were acknowledged, as `{ task, receiptId }`. */
  latePushes = [];
  /** The running subscriptions, by `<subscriber> <process>`. */
  subscriptions = new Map();
  /** Each customer's key, once it has needed one. */
  keys = {};
  /** Whether a task has been seen to reach the archive. */
  hasArchived = false;
  /** What the endpoint answers for a task that it fails for. */
  refusalStatus = 500;
  workerSettings = { packAfterMs: HOUR_MS };
  #startedAt = performance.now();
  #processes = new Map();
  #breach;

  constructor({ redis, folder, waitLimitMs }) {
    Object.assign(this, { redis, folder, waitLimitMs });
  }

  async start() {
    const note = ({ error = '' }, message) => this.logs.add(`${message} ${error}`.trim());
    const logger = { debug() {}, info() {}, warn: note, error: note };
    this.archive = mountArchive(this.folder);
    this.options = await freshOptions({ redis: this.redis.url, logger });
    this.service = await startService(
      readSettings(
        { ...this.options, archiveUrl: this.archive.url },
        { PORT: '0', INBOX_API_TOKEN: API_TOKEN },
      ),
      { roles: ['ingest', 'api'], logger },
    );
    await this.service.started;
    this.inbox = this.service.inbox;

    this.agent = await startAgent(this.model, () => this.sharedWebhook);
    this.endpoint = await startServer((event) => {
      const refusal = this.receive(ENDPOINT, event);
      return refusal ? { status: this.refusalStatus, body: refusal } : {};
    });
    this.fileHost = await startFileHost();
    await this.inbox.agents.set(AGENT, {
      endpoint: { url: this.agent.url, version: '0.3' },
      updates: 'push',
      fileOrigins: [this.fileHost.url],
    });
    this.sharedWebhook = await this.inbox.webhooks.create(AGENT, { scope: 'agent' });
    await this.restartWorker();
  }

  /** `once` holds settings that last only until the next restart. */
  async restartWorker(once = {}) {
    await this.worker?.close();
    this.worker = await createInbox({ ...this.options, ...this.workerSettings, ...once });
    await this.worker.startWorkers();
  }

  /** An application's process, which starts when it is first needed. */
  async process(name) {
    if (!this.#processes.has(name))
      this.#processes.set(name, await createInbox({ ...this.options, archiveUrl: this.archive.url }));
    return this.#processes.get(name);
  }

  /** Holds an event that a subscriber has got against the model. If the subscriber fails for it, returns why. */
  receive(name, got) {
    const subscriber = this.model.subscribers.get(name);
    const { tasks, groups } = this.model;
    const task = got.group
      ? groups.find(({ id }) => id === got.group.id)
      : tasks.find(({ taskId }) => taskId === got.taskId);
    if (!task) return this.#note(['A subscriber gets only what it is owed', `${name} got ${got.type}`]);
    // The failure quotes the content, as real ones do, so an erasure must reach it too.
    if (subscriber.refuses(task)) return `Cannot take ${task.secret}`;
    // On a slow machine a confirmation comes after the ending. An erased task's events may have been in hand.
    if (got.type === 'task.confirmed' || task.gone === 'erased') return undefined;

    const event = task.events[got.seq - 1];
    if (event?.type !== got.type)
      return this.#note(['A task has the events of its story', `${name} got ${nameOf({ ...got, task })}`]);
    const lacksData = got.data?.secret !== task.secret && !task.mayLackTerms;
    const result = got.type === 'task.completed' && resultOf(got.task);
    const held = result ? result.files.filter(({ raw, stored }) => raw ?? stored) : [];
    const lacksResult = got.group
      ? !isWhole(got.group, task)
      : result && (result.text !== task.result || held.length !== task.files.length);
    if (lacksData || lacksResult)
      this.#note([
        'An event comes whole',
        `${name} got ${nameOf(event)} without its ${lacksData ? 'data' : 'result'}`,
      ]);
    return this.#note(subscriber.noteReceipt(event));
  }

  #note(breach) {
    if (breach) this.#breach ??= new Breach(...breach);
  }

  /** Throws if a subscriber has got something that breaks a rule. */
  checkReceipts() {
    if (this.#breach) throw this.#breach;
  }

  /**
   * Waits until `check` no longer throws. A `Breach` ends the wait at once. The limit only turns a hang into a
   * failure. It grows with the play's age, as the product's pauses grow with the length of an outage.
   */
  async eventually(rule, check) {
    const look = async () => {
      if (this.#breach) return true;
      try {
        await check();
      } catch (error) {
        if (!(error instanceof Breach)) throw error;
        this.#breach ??= error;
      }
      return true;
    };
    await until(look, this.waitLimitMs + performance.now() - this.#startedAt).catch((error) =>
      this.#note([rule, error.message]),
    );
    this.checkReceipts();
  }

  /** `live`, `packed` or `archived`. The public API does not tell, so this only paces a play and judges nothing. */
  async placeOf({ taskId }) {
    return (await this.service.runtime.store.subjects.read(taskSubject(AGENT, taskId))).place;
  }

  /** Whether a group's event has been committed, and its members have been marked. This too only paces a play. */
  async hasTold({ id }) {
    const { groups, subjects } = this.service.runtime.store;
    const group = await groups.byId(id);
    return !group.mustCancel && !group.mustTell && (await subjects.head(groupSubject(group))) !== undefined;
  }

  readRedis() {
    return readRedis(this.redis.client, this.options.keyPrefix);
  }

  async stop() {
    await Promise.all([this.worker, ...this.#processes.values()].map(async (inbox) => inbox?.close()));
    await this.service?.stop();
    for (const part of [this.agent, this.endpoint, this.fileHost, this.archive]) part?.stop();
    const keys = await keysOf(this.redis.client, this.options.keyPrefix);
    if (keys.length > 0) await this.redis.client.unlink(keys);
  }
}
