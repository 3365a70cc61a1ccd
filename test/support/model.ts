import { parseUpdate } from '../../src/protocol/parse.js';
import { newArrival } from '../../src/tasks/arrival.js';
import { withKeys } from '../../src/tasks/dedupe-keys.js';
import { fold } from '../../src/tasks/fold.js';
import { partsNeeded } from '../../src/tasks/rules.js';
import { fetchStart } from '../../src/tasks/head.js';
import { toTaskRecord, withParts } from '../../src/tasks/views.js';

/** One task under the pure rules. Like Redis, it gives them only the parts that they ask for, through JSON. */
export class Model {
  head;
  seen = new Set();
  parts = new Map();
  history = [];
  events = [];
  #stored = [];
  now = 1_000_000;

  constructor(agent = {}) {
    this.agent = agent;
  }

  get task() {
    return this.head && toTaskRecord(this.head, this);
  }

  /** Applies arrivals as one batch, and returns their verdicts. */
  apply(...arrivals) {
    const needs = arrivals.map(partsNeeded);
    const parts = new Map(
      [...this.parts].filter(([id]) => needs.includes('all') || needs.flat().includes(id)),
    );
    const change = fold({ head: this.head, seen: this.seen, parts }, arrivals.map(withKeys), {
      now: this.now,
      agent: this.agent,
    });
    if (!change) return [];
    const {
      head,
      dedupeKeys,
      writes,
      events,
      history = this.history,
      notifications,
    } = JSON.parse(JSON.stringify(change));
    Object.assign(this, { head, history });
    for (const event of events) {
      this.#stored.push(event);
      const { partsIn } = event;
      this.events.push(partsIn ? withParts(event, this.#stored.slice(partsIn[0] - 1, partsIn[1])) : event);
    }
    for (const key of dedupeKeys) this.seen.add(key);
    for (const { artifactId, append, parts: written } of writes) {
      this.parts.set(artifactId, [...((append && this.parts.get(artifactId)) || []), ...written]);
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
