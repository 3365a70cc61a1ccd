import type { Message, Part } from '../protocol/model.js';
import { fingerprint } from '../support/ids.js';
import type { Terms } from './arrival.js';
import type { KeyedArrival } from './dedupe-keys.js';
import type { EventType } from './events.js';
import {
  inOrder,
  withLabels,
  type ArtifactHead,
  type EventFields,
  type Head,
  type StoredEvent,
  type TaskHead,
} from './head.js';
import { Assembly } from './parts.js';
import type { Source, Verdict } from './records.js';

/** What is stored of a subject, as far as the arrivals at hand need it. */
export interface Loaded {
  head?: Head;
  seen: ReadonlySet<string>;
  /** Those that `artifactsNeeded` asked for, by id. */
  artifacts: ReadonlyMap<string, ArtifactHead>;
  /** Of the artifacts that `partsNeeded` asked for. */
  parts: ReadonlyMap<string, Part[]>;
}

/** The request that an arrival answers. */
export interface Origin {
  contextId?: string;
  referenceTaskIds?: string[];
  terms: Terms;
}

/** Everything else that the rules may know. */
export interface Circumstances {
  now: number;
  agent: {
    /** It has an address, so it can be asked about its tasks. */
    canFetch?: boolean;
    pollAfterMs?: number;
    deadlineMs?: number;
    inputDeadlineMs?: number;
    fileOrigins?: string[];
    deleted?: boolean;
  };
  /** By messageId. */
  origins?: ReadonlyMap<string, Origin>;
}

interface Cause {
  source: Source;
  at: number;
  /** Empty for none. */
  tag: string;
}

/** A short tag for an event's id, from text that ends in a fingerprint. */
export const tagOf = (fingerprinted: string): string => fingerprinted.slice(-8);

/** Receipt ids count up, so a task's tags compress well. Other ids may be long, or have any character. */
const tagFor = ({ id }: KeyedArrival): string => (/^[\da-z]{1,24}$/.test(id) ? id : tagOf(fingerprint(id)));

export interface Judgement {
  verdict: Verdict;
  reason?: string;
}

export const APPLIED: Judgement = { verdict: 'applied' };
export const duplicate = (reason: string): Judgement => ({ verdict: 'duplicate', reason });
export const stale = (reason: string): Judgement => ({ verdict: 'stale', reason });

/** Object.assign, not a spread: V8 is many times slower to add a field to a spread's copy. */
function copyOf({ about, seq, createdAt, updatedAt, eventLabels, task }: Head): Head {
  const copy = task && Object.assign({}, task, { polling: Object.assign({}, task.polling) });
  return { about, seq, createdAt, updatedAt, eventLabels, task: copy };
}

function newHead({ agent, update, id, traceparent }: KeyedArrival, now: number): Head {
  const uid = Buffer.from(fingerprint([agent, update.taskId, id]), 'base64url').toString('hex', 0, 12);
  return {
    about: { uid: `evt_${uid}`, agent, taskId: update.taskId, labels: {}, traceparent },
    seq: 0,
    createdAt: now,
    updatedAt: now,
  };
}

/** The working copy on which the rules note one arrival's effects. What was stored is never touched. */
export class Draft {
  readonly head: Head;
  readonly events: StoredEvent[] = [];
  readonly dedupeKeys: string[] = [];
  /** Copies of the artifacts that the rules have read, by id. Undefined for one that they have dropped. */
  readonly artifacts = new Map<string, ArtifactHead | undefined>();
  /** Requests that this arrival proves the agent received. */
  readonly answered: string[] = [];
  history: Message[] | undefined;
  readonly now: number;
  /** Whether the agent can be asked about its tasks. */
  readonly canFetch: boolean;
  readonly #writes = new Map<string, StoredEvent[]>();

  constructor(
    readonly loaded: Loaded,
    readonly arrival: KeyedArrival,
    readonly circumstances: Circumstances,
  ) {
    this.now = circumstances.now;
    this.canFetch = circumstances.agent.canFetch === true;
    this.head = loaded.head ? copyOf(loaded.head) : newHead(arrival, this.now);
  }

  /** The subject's task, which is created on first use. */
  get task(): TaskHead {
    return (this.head.task ??= {
      state: 'unknown',
      status: {},
      statusKeys: [],
      statusSeq: 0,
      historyLength: 0,
      confirmed: false,
      polling: { fruitless: 0, notFound: 0 },
      turnAt: this.now,
    });
  }

  hasSeen(key: string): boolean {
    return this.loaded.seen.has(key);
  }

  /** True for a poll, or a stream's opening snapshot, that began after event `seq`: the agent's word is then newer than ours. */
  fetchedAfter(seq: number): boolean {
    return this.arrival.source !== 'response' && seq <= (this.arrival.sinceSeq ?? -1);
  }

  /** True for the answer to a call that began before event `seq`: it may be older than that event. */
  askedBefore(seq: number): boolean {
    const { source, sinceSeq = source === 'response' ? 0 : Infinity } = this.arrival;
    return seq > sinceSeq;
  }

  /** Returns the event's seq. By default it is caused by this arrival, and its id is tagged with that. */
  emit(type: EventType, fields: EventFields = {}, cause: Partial<Cause> = {}): number {
    const { arrival } = this;
    const { source = arrival.source, at = arrival.receivedAt, tag = tagFor(arrival) } = cause;
    this.head.seq += 1;
    const traceparent = arrival.traceparent === this.head.about.traceparent ? undefined : arrival.traceparent;
    const event = { type, seq: this.head.seq, source, at, tag: tag || undefined, traceparent, ...fields };
    this.events.push(event);
    const artifactId = fields.artifact?.artifactId;
    if (artifactId !== undefined)
      this.#writes.set(artifactId, [...(this.#writes.get(artifactId) ?? []), event]);
    if (fields.labels) this.head.eventLabels = withLabels(this.head.eventLabels, fields.labels);
    return this.head.seq;
  }

  artifact(artifactId: string): ArtifactHead | undefined {
    const loaded = this.loaded.artifacts.get(artifactId);
    if (loaded && !this.artifacts.has(artifactId)) this.artifacts.set(artifactId, { ...loaded });
    return this.artifacts.get(artifactId);
  }

  /** In order. Only for arrivals that need them all. */
  allArtifacts(): ArtifactHead[] {
    const ids = new Set([...this.loaded.artifacts.keys(), ...this.artifacts.keys()]);
    return inOrder([...ids].flatMap((artifactId) => this.artifact(artifactId) ?? []));
  }

  /** Brings the task's count up to date, once the rules are done. */
  countIncomplete(): void {
    if (this.artifacts.size === 0) return;
    const count = (artifact?: ArtifactHead): number => Number(artifact?.complete === false);
    let { incomplete = 0 } = this.task;
    for (const [artifactId, artifact] of this.artifacts)
      incomplete += count(artifact) - count(this.loaded.artifacts.get(artifactId));
    this.task.incomplete = incomplete;
  }

  /** A copy, which an event may keep: later chunks of the same batch grow the stored array. */
  partsOf(artifactId: string): Part[] {
    const assembly = new Assembly(new Map([[artifactId, this.loaded.parts.get(artifactId) ?? []]]));
    for (const event of this.#writes.get(artifactId) ?? []) assembly.take(event);
    return assembly.parts.get(artifactId) as Part[];
  }

  /** Restarts the clocks of the deadline and of the early polls. */
  beginTurn(): void {
    this.task.polling.hadEarlyPoll = undefined;
    this.task.turnAt = this.now;
    this.task.overdueAt = undefined;
  }

  accept({ data, labels, deadlineMs, inputDeadlineMs, traceparent, prompt, member }: Terms): void {
    this.task.prompt ??= prompt;
    this.task.member ??= member;
    const { about } = this.head;
    this.head.about = {
      ...about,
      data: data === undefined ? about.data : data,
      labels: { ...about.labels, ...labels },
      traceparent: about.traceparent ?? traceparent,
    };
    this.task.deadlineMs = deadlineMs ?? this.task.deadlineMs;
    this.task.inputDeadlineMs = inputDeadlineMs ?? this.task.inputDeadlineMs;
  }
}
