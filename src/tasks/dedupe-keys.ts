import { MIN_STORED_BYTES } from '../protocol/files.js';
import type { Artifact, Part, SnapshotUpdate, StatusUpdate } from '../protocol/model.js';
import { comparableTime } from '../protocol/timestamp.js';
import { escapeId, fingerprint } from '../support/ids.js';
import type { Arrival } from './arrival.js';
import { byContent } from './file-identity.js';

/** `<agent>:<taskId>:<state>:<artifactId>:<fingerprint>`, with `-` for a part that does not apply. */
function dedupeKey(
  { agent, update }: Arrival,
  state: string,
  artifactId: string | undefined,
  print: string,
): string {
  const part = (id: string | undefined): string => (id === undefined ? '-' : escapeId(id));
  return `${agent}:${part(update.taskId)}:${state}:${part(artifactId)}:${print}`;
}

export function receiptKey(arrival: Arrival): string {
  return `receipt:${arrival.id}`;
}

export function chunkKey(arrival: Arrival, artifactId: string, part: Part): string {
  return dedupeKey(arrival, '-', artifactId, `chunk.${fingerprint(byContent(part, MIN_STORED_BYTES))}`);
}

function artifactKey(arrival: Arrival, artifact: Artifact): string {
  const parts = artifact.parts.map((part) => byContent(part, MIN_STORED_BYTES));
  return dedupeKey(arrival, '-', artifact.artifactId, fingerprint({ ...artifact, parts }));
}

/** The status's own key first. Progress with metadata also has the key that a snapshot of it would have. */
function statusKeys(arrival: Arrival, update: SnapshotUpdate | StatusUpdate): string[] {
  const { message, timestamp } = update.status;
  // A message's task and context ids are left out: senders fill them in on one path and not on another.
  const content = [comparableTime(timestamp), message?.messageId, message?.parts, message?.metadata];
  const progress = update.kind === 'status' && update.state === 'working' ? update.metadata : undefined;
  const contents = progress ? [[...content, progress], content] : [content];
  return contents.map((each) => dedupeKey(arrival, update.state, undefined, fingerprint(each)));
}

/** An arrival with the keys that it is judged by. They depend on nothing stored, so one read can fetch them all. */
export interface KeyedArrival extends Arrival {
  /** Our receipt, then the sender's own id for the push if it has one. */
  receiptKeys: string[];
  statusKeys: string[];
  /** One for each whole artifact, for each part of a chunk, or for a message with an id. */
  contentKeys: string[];
}

export function withKeys(arrival: Arrival): KeyedArrival {
  const { update, pushId } = arrival;
  // Not a spread: V8 is slow to copy fields into an object that has some already.
  const keyed: KeyedArrival = Object.assign(
    {
      receiptKeys: [receiptKey(arrival)],
      statusKeys: [],
      contentKeys: [],
    },
    arrival,
  );
  // The update is part of the key, so a sender that reuses one id for different pushes loses none.
  if (pushId !== undefined) keyed.receiptKeys.push(`delivery:${fingerprint([pushId, update])}`);

  if (update.kind === 'status' || update.kind === 'snapshot') keyed.statusKeys = statusKeys(arrival, update);
  if (update.kind === 'snapshot') {
    keyed.contentKeys = update.artifacts.map((artifact) => artifactKey(arrival, artifact));
  } else if (update.kind === 'artifact') {
    const { artifact } = update;
    keyed.contentKeys = update.append
      ? artifact.parts.map((part) => chunkKey(arrival, artifact.artifactId, part))
      : [artifactKey(arrival, artifact)];
  } else if (update.kind === 'message' && update.message.messageId !== undefined) {
    const { messageId, parts } = update.message;
    keyed.contentKeys = [dedupeKey(arrival, '-', undefined, fingerprint([messageId, parts]))];
  }
  return keyed;
}
