import { parseUpdate } from '../../src/protocol/parse.js';
import { newArrival } from '../../src/tasks/arrival.js';
import { withKeys } from '../../src/tasks/dedupe-keys.js';
import { fold } from '../../src/tasks/fold.js';
import { fetchStart } from '../../src/tasks/head.js';
import { artifactsNeeded, partsNeeded } from '../../src/tasks/needs.js';
import { Assembly, mergeRanges, rangeOf } from '../../src/tasks/parts.js';
import { toTaskRecord } from '../../src/tasks/views.js';

/** One task under the pure rules. Like Redis, it gives them only the parts that they ask for, through JSON. */
export class Model {
  head;
  seen = new Set();
  artifacts = new Map();
  history = [];
  events = [];
  #stored = [];
  now = 1_000_000;

  constructor(agent = {}) {
    this.agent = agent;
  }

  /** From no more events than the heads point at. */
  #partsOf(heads) {
    const assembly = new Assembly();
    for (const [from, to] of mergeRanges(heads.map(rangeOf)))
      for (const event of this.#stored.slice(from - 1, to)) assembly.take(event);
    return new Map(heads.map(({ info }) => [info.artifactId, assembly.parts.get(info.artifactId) ?? []]));
  }

  get parts() {
    return this.#partsOf([...this.artifacts.values()]);
  }

  get storedBytes() {
    return JSON.stringify(this.#stored).length;
  }

  get task() {
    return this.head && toTaskRecord(this.head, this);
  }

  /** Applies arrivals as one batch, and returns their verdicts. */
  apply(...arrivals) {
    const needs = artifactsNeeded(arrivals);
    const artifacts = new Map([...this.artifacts].filter(([id]) => needs === 'all' || needs.includes(id)));
    const parts = this.#partsOf(partsNeeded(arrivals, artifacts));
    const change = fold({ head: this.head, seen: this.seen, artifacts, parts }, arrivals.map(withKeys), {
      now: this.now,
      agent: { ...this.agent, canFetch: this.agent.url !== undefined },
    });
    if (!change) return [];
    const {
      head,
      dedupeKeys,
      events,
      history = this.history,
      notifications,
    } = JSON.parse(JSON.stringify(change));
    Object.assign(this, { head, history });
    for (const event of events) {
      const [from, to] = event.partsIn ?? [1, 0];
      const assembly = new Assembly();
      for (const earlier of this.#stored.slice(from - 1, to)) assembly.take(earlier);
      this.#stored.push(event);
      this.events.push(assembly.fill(event));
    }
    for (const key of dedupeKeys) this.seen.add(key);
    for (const [id, artifact] of change.artifacts) {
      if (artifact) this.artifacts.set(id, JSON.parse(JSON.stringify(artifact)));
      else this.artifacts.delete(id);
    }
    return notifications.map(({ verdict }) => verdict);
  }

  /** Applies pushes one by one, and returns their verdicts. */
  push(...bodies) {
    return bodies.flatMap((body) => this.apply(pushed(body)));
  }

  /** Applies a `GetTask` result whose fetch began after event `sinceSeq`. */
  poll(body, sinceSeq = this.head.seq) {
    const start = { ...fetchStart(this.head), sinceSeq, confirmingMs: this.head.task?.heldEnd && 0 };
    return this.apply({ ...newArrival('a', 'poll', parseUpdate(body)), ...start })[0];
  }

  /** Applies the response to a request that left after event `sinceSeq`. */
  respond(body, sinceSeq = 0, replyId?) {
    return this.apply({ ...newArrival('a', 'response', parseUpdate(body)), sinceSeq, replyId })[0];
  }

  /** Notes that a reply to the open question is leaving. */
  reply(messageId) {
    this.notice('request', {
      request: { status: 'pending', messageId, inReplyTo: this.task.openQuestion },
      terms: {},
    });
  }

  notice(kind, fields = {}) {
    this.apply(newArrival('a', kind === 'fetch-failed' ? 'poll' : 'inbox', { kind, taskId: 't', ...fields }));
  }

  tickAfter(ms) {
    this.now += ms;
    this.notice('tick');
  }
}

export const pushed = (body, fields = {}) => ({ ...newArrival('a', 'push', parseUpdate(body)), ...fields });
