import { escapeId, fingerprint } from '../../support/ids.js';
import type { FetchTier } from '../../tasks/head.js';

/** The name of the list that holds one tier of an agent's fetches. */
export function fetchList(agent: string, tier: FetchTier = 'routine'): string {
  return tier === 'routine' ? agent : `${agent}:${tier}`;
}

/** A subject's partition, by FNV-1a. Part of the stored format. */
export function partitionOf(subject: string, partitions: number): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < subject.length; index += 1) {
    hash = Math.imul(hash ^ subject.charCodeAt(index), 0x01000193);
  }
  // Without a last mix, ids that differ only at their end would share a partition.
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return ((hash ^ (hash >>> 13)) >>> 0) % partitions;
}

/** The keys of one partition. They share a hash tag, and `keys.lua` has the same names. */
export class PartitionKeys {
  readonly queuePrefix: string;
  readonly base: string;

  constructor(prefix: string, partition: number) {
    this.queuePrefix = `${prefix}:{p${partition}}`;
    this.base = `${this.queuePrefix}:`;
  }

  head = (subject: string): string => `${this.base}head:${subject}`;
  seen = (subject: string): string => `${this.base}seen:${subject}`;
  events = (subject: string): string => `${this.base}events:${subject}`;
  log = (subject: string): string => `${this.base}log:${subject}`;
  artifacts = (subject: string): string => `${this.base}artifacts:${subject}`;
  outcomes = (subject: string): string => `${this.base}outcomes:${subject}`;
  parked = (subject: string): string => `${this.base}parked:${subject}`;
  /** A task's stored files, and the bytes of those that are not in the archive. */
  files = (subject: string): string => `${this.base}files:${subject}`;
  fileBytes = (subject: string): string => `${this.base}file-bytes:${subject}`;
  filesInRedis = (): string => `${this.base}files-in-redis`;
  /** The tasks whose links are to be copied. */
  copying = (): string => `${this.base}copying`;
  /** The bodies of a webhook's quarantined pushes about a subject, and the two sets by which they are found. */
  quarantined = (subject: string, webhookId: string): string =>
    `${this.base}quarantined:${subject}:${webhookId}`;
  quarantinedIn = (subject: string): string => `${this.base}quarantined-in:${subject}`;
  quarantinedFrom = (webhookId: string): string => `${this.base}quarantined-from:${webhookId}`;
  index = (name: string): string => `${this.base}index:${name}`;
  ids = (): string => `${this.base}ids`;
  receipt = (arrivalId: string): string => `${this.base}receipt:${arrivalId}`;
  due = (fetchList: string): string => `${this.base}due:${fetchList}`;
  dueAgents = (): string => `${this.base}due-agents`;
  streams = (): string => `${this.base}streams`;
  timers = (): string => `${this.base}timers`;
  retained = (): string => `${this.base}retained`;
  /** The groups' members whose task has ended, or has opened again. The registry has such a set for requests. */
  changedMembers = (): string => `${this.base}changed-members`;
  resting = (): string => `${this.base}resting`;
  packed = (): string => `${this.base}packed`;
  objects = (): string => `${this.base}objects`;
  /** The packed or archived subjects whose late news is parked. */
  lateNews = (): string => `${this.base}recalls`;
  staged = (id: string): string => `${this.base}staged:${id}`;
  subscribers = (): string => `${this.base}subscribers`;
  filters = (): string => `${this.base}filters`;
  replays = (subscriber: string): string => `${this.base}replays:${subscriber}`;
  replaysDue = (): string => `${this.base}replays-due`;
  /** What a replay's lane has yet to deliver. */
  stubs = (subscriber: string, lane: string): string => `${this.base}stubs:${subscriber}:${lane}`;
  owed = (subscriber: string): string => `${this.base}owed:${subscriber}`;
  lanes = (subscriber: string): string => `${this.base}lanes:${subscriber}`;
  attempts = (subscriber: string): string => `${this.base}attempts:${subscriber}`;
  backlog = (subscriber: string): string => `${this.base}backlog:${subscriber}`;
  dead = (): string => `${this.base}dead`;
  deadIndex = (subscriber = ''): string => `${this.base}dead-index:${subscriber}`;
  deadOf = (subject: string): string => `${this.base}dead-of:${subject}`;
  eventsChannel = (): string => `${this.base}events`;
  feed = (): string => `${this.base}feed`;
  notifications = (): string => `${this.base}notifications`;
  activity = (): string => `${this.base}activity`;
  counters = (): string => `${this.base}counters`;
}

/** The keys that belong to no partition. They share a hash tag, so that one write can span them. */
export class RegistryKeys {
  readonly base: string;

  constructor(prefix: string) {
    this.base = `${prefix}:{registry}:`;
  }

  meta = (): string => `${this.base}meta`;
  clockChannel = (): string => `${this.base}clock`;
  probe = (subscriber: string): string => `${this.base}probe:${subscriber}`;
  chore = (name: string): string => `${this.base}chore:${name}`;
  /** The subscribers that begin in the past, and have yet to be wound back. */
  starting = (): string => `${this.base}starting`;
  processes = (): string => `${this.base}processes`;
  jwks = (url: string): string => `${this.base}jwks:${fingerprint(url)}`;
  agents = (): string => `${this.base}agents`;
  subscribers = (): string => `${this.base}subscribers`;
  webhooks = (): string => `${this.base}webhooks`;
  /** The webhooks that have a deadline and have heard nothing. */
  silentWebhooks = (): string => `${this.base}webhooks-silent`;
  webhookIndex = (agent: string, kind?: string): string =>
    `${this.base}webhook-index:${agent}${kind ? `:${kind}` : ''}`;
  revoked = (webhookId: string): string => `${this.base}revoked:${webhookId}`;
  /** The tombstone of an erased webhook, or of an attempt of an erased request. */
  erased = (id: string): string => `${this.base}erased:${escapeId(id)}`;
  webhookLabel = (name: string, value: string): string =>
    `${this.base}webhook-label:${escapeId(name)}:${escapeId(value)}`;
  /** When a subscriber was deleted. */
  deleted = (subscriber: string): string => `${this.base}deleted:${subscriber}`;
  keys = (): string => `${this.base}keys`;
  keyIndex = (): string => `${this.base}key-index`;
  keyLabel = (name: string, value: string): string =>
    `${this.base}key-label:${escapeId(name)}:${escapeId(value)}`;
  keysExpiring = (): string => `${this.base}keys-expiring`;
  audit = (kind: string): string => `${this.base}audit:${kind}`;
  health = (): string => `${this.base}health`;
  requests = (): string => `${this.base}requests`;
  requestParts = (): string => `${this.base}request-parts`;
  rpcIds = (): string => `${this.base}rpc-ids`;
  requestIndex = (agent: string, status = ''): string => `${this.base}request-index:${agent}:${status}`;
  requestLabel = (name: string, value: string): string =>
    `${this.base}request-label:${escapeId(name)}:${escapeId(value)}`;
  /** The agents that have queued requests, by when their queue is next checked. */
  queuedAgents = (): string => `${this.base}queued-agents`;
  sendCounts = (): string => `${this.base}send-gates`;
  breakers = (): string => `${this.base}breakers`;
  pushProofs = (): string => `${this.base}push-proofs`;
  habits = (): string => `${this.base}habits`;
  access = (): string => `${this.base}access`;
  requestsDue = (): string => `${this.base}requests-due`;
  requestsRetained = (): string => `${this.base}requests-retained`;
  requestsUnknown = (): string => `${this.base}requests-unknown`;
  requestsToCancel = (): string => `${this.base}requests-to-cancel`;
  groups = (): string => `${this.base}groups`;
  groupIds = (): string => `${this.base}group-ids`;
  groupsDue = (): string => `${this.base}groups-due`;
  groupIndex = (state = ''): string => `${this.base}group-index:${state}`;
  groupLabel = (name: string, value: string): string =>
    `${this.base}group-label:${escapeId(name)}:${escapeId(value)}`;
  groupMembers = (uid: string): string => `${this.base}group-members:${uid}`;
  groupEndings = (uid: string): string => `${this.base}group-endings:${uid}`;
  changedMembers = (): string => `${this.base}changed-members`;
  /** A task's webhook, requests and answered questions. */
  links = (subject: string): string => `${this.base}links:${subject}`;
  /** The next three hold unverified pushes, apart from verified ones so that junk cannot crowd those out. */
  notifications = (): string => `${this.base}notifications`;
  activity = (): string => `${this.base}activity`;
  counters = (): string => `${this.base}counters`;
}
