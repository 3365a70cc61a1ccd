import type { Message } from '../protocol/model.js';
import { setOrDelete } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import type { Arrival } from './arrival.js';
import { receiptKey, type KeyedArrival } from './dedupe-keys.js';
import type { Circumstances, Loaded, Judgement, Origin } from './draft.js';
import type { ArtifactHead, Head, StoredEvent } from './head.js';
import { Assembly } from './parts.js';
import type { NotificationRecord } from './records.js';
import { applyArrival, isReminder, isUpdate } from './rules.js';

/** The sum of several arrivals' effects on one subject, to be committed as one. */
export interface Change {
  head: Head;
  events: StoredEvent[];
  dedupeKeys: string[];
  /** The artifacts that may have changed, by id. Undefined for one that is dropped. */
  artifacts: Map<string, ArtifactHead | undefined>;
  history?: Message[];
  notifications: NotificationRecord[];
  answered: { messageId: string; arrival: Arrival }[];
  /** The arrivals that a caller is waiting to see applied. */
  awaited: string[];
}

/** All that applying needs of the send side. */
export interface RequestLinks {
  /** By messageId. */
  originsOf(agent: string, messageIds: string[]): Promise<Map<string, Origin>>;
  noteAnswers(change: Change): Promise<void>;
}

export function toNotification(arrival: Arrival, { verdict, reason }: Judgement): NotificationRecord {
  const { id, source, agent, webhookId, update } = arrival;
  return {
    id,
    at: isoTime(arrival.receivedAt),
    source,
    verdict,
    reason,
    agent,
    taskId: update.taskId,
    webhookId,
    kind: isUpdate(update) ? update.kind : undefined,
    state: 'state' in update ? update.state : undefined,
    update: verdict === 'quarantined' ? update : undefined,
  };
}

/** News that is only about a stored task. After that task is removed, it must not bring it back. */
function needsRecord({ update, source }: Arrival): boolean {
  return (
    source === 'poll' ||
    source === 'stream' ||
    /^(stream-down|change|cancel-asked)$/.test(update.kind) ||
    isReminder(update)
  );
}

/** Applies a subject's arrivals in order. Undefined if there is nothing to write, as on a job's second run. */
export function fold(
  loaded: Loaded,
  arrivals: KeyedArrival[],
  circumstances: Circumstances,
): Change | undefined {
  const seen = new Set(loaded.seen);
  const artifacts = new Map(loaded.artifacts);
  const assembly = new Assembly(loaded.parts);
  let change: Change | undefined;

  for (const arrival of arrivals) {
    const head = change?.head ?? loaded.head;
    if (seen.has(receiptKey(arrival)) || (!head?.task && needsRecord(arrival))) continue;
    const effects = applyArrival({ head, seen, artifacts, parts: assembly.parts }, arrival, circumstances);

    change ??= {
      head: effects.head,
      events: [],
      dedupeKeys: [],
      artifacts: new Map(),
      notifications: [],
      answered: [],
      awaited: [],
    };
    if (arrival.awaited) change.awaited.push(arrival.id);
    change.head = effects.head;
    change.history = effects.history ?? change.history;
    for (const event of effects.events) {
      change.events.push(event);
      assembly.take(event);
    }
    for (const messageId of effects.answered) change.answered.push({ messageId, arrival });
    if (arrival.source !== 'inbox') change.notifications.push(toNotification(arrival, effects));
    for (const key of effects.dedupeKeys) {
      if (!seen.has(key)) change.dedupeKeys.push(key);
      seen.add(key);
    }
    for (const [artifactId, artifact] of effects.artifacts) {
      change.artifacts.set(artifactId, artifact);
      setOrDelete(artifacts, artifactId, artifact);
    }
  }
  return change;
}
