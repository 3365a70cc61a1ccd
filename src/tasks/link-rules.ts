// Linked files. These rules say when a task's links are to be copied, and `src/files/copy-links.ts` copies them.
//
//   a link is applied, or the task ends   copying is due at once, and the terminal event waits
//   a run has copied all                  copying is over, and the event goes out
//   a run has fetched new links           one more run checks the record against the copies
//   a run has failed                      the event goes out with `missing`, and copying is due again after a pause
//
// An open task's links are copied too, since they may expire before it ends. Its agent may still change the files, so
// such a copy is `early`, and is checked again at the end.
import { partsIn } from '../protocol/files.js';
import { isTerminal, type Part } from '../protocol/model.js';
import { backoff } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';
import { fingerprint } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import type { Copies } from './copies.js';
import type { Draft } from './draft.js';
import type { TaskHead } from './head.js';

export const linkId = (url: string): string => fingerprint(url);

/** The same for links that differ only in their query, as those that are signed anew do. */
export const placeId = (url: string): string => fingerprint(url.split('?')[0]).slice(0, 8);

export function isListed(url: string | undefined, origins: string[] = []): url is string {
  const parsed = url === undefined || origins.length === 0 ? null : URL.parse(url);
  // A blob: URL has the origin of the URL inside it.
  return parsed !== null && /^https?:$/.test(parsed.protocol) && origins.includes(parsed.origin);
}

/** The same parts, where each link that has a copy says so. */
export function withCopies(parts: Part[], copies: Copies): Part[] {
  return parts.map((part) => {
    const copy = part.url === undefined ? undefined : copies[linkId(part.url)];
    if (!copy) return part;
    const { size, sha256 } = copy;
    return compact({ ...part, mediaType: part.mediaType ?? copy.mediaType, stored: { size, sha256 } });
  });
}

function bringsNewLink({ task, arrival, circumstances: { agent } }: Draft): boolean {
  const { update, copied, source } = arrival;
  if (!agent.fileOrigins || copied) return false;
  if (update.kind !== 'snapshot' && update.kind !== 'status' && update.kind !== 'artifact') return false;
  const { copies = {} } = task;
  // An agent that signs its links for each poll would have its files copied for each poll.
  const isRoutine = source === 'poll' && !isTerminal(task.state);
  const places = new Set(isRoutine ? Object.values(copies).map(({ place }) => place) : []);
  return partsIn(update).some(
    ({ url }) => isListed(url, agent.fileOrigins) && !copies[linkId(url)] && !places.has(placeId(url)),
  );
}

function copySoon({ task, arrival, now }: Draft): void {
  const { copying } = task;
  // A new due time would end the run that is under way, and its link may expire before the next.
  const at = copying?.isAwaited ? copying.at : now;
  task.copying = { ...copying, at, causeId: arrival.id, isAwaited: true, hasNewLinks: undefined };
}

/** Call this for an arrival that has changed the task. A `sync` also cuts the pause after a failure short. */
export function noteLinks(draft: Draft): void {
  const { arrival, task } = draft;
  if (bringsNewLink(draft) || (arrival.isSync && !arrival.copied && task.copying)) copySoon(draft);
}

/** Whether the terminal event, which is otherwise ready, must wait for copies. */
export function holdEndForCopies(draft: Draft): boolean {
  const { task, now } = draft;
  const held = task.heldEnd as NonNullable<TaskHead['heldEnd']>;
  const isFirstTime = held.copyUntil === undefined;
  if (bringsNewLink(draft) || (isFirstTime && (task.copying ?? task.copies))) copySoon(draft);
  if (!task.copying?.isAwaited) return false;
  const { copyUntil = now + TIMINGS.files.endWaitMs } = held;
  if (now < copyUntil) {
    task.heldEnd = { ...held, until: copyUntil, copyUntil };
    return true;
  }
  const message = 'Its linked files are still being copied';
  task.copying = { ...task.copying, error: { code: 'file_not_copied', message, at: isoTime(now) } };
  return false;
}

/** Takes the outcome of a run of copying. */
export function noteCopies(draft: Draft): void {
  const { copied } = draft.arrival;
  const { task } = draft.head;
  if (!copied || !task?.copying) return;
  const { copying } = task;
  const { causeId, copies, failure, hasNewLinks } = copied;
  if (causeId !== copying.causeId || hasNewLinks) {
    task.copies = { ...task.copies, ...copies };
    // The time must change, or the next run would wait for the lease of the last.
    const at = Math.max(draft.now, copying.at + 1);
    task.copying = { ...copying, at, causeId: draft.arrival.id, hasNewLinks };
    return;
  }
  task.copies = Object.keys(copies).length > 0 ? copies : undefined;
  if (failure) {
    const { failures = 0 } = copying;
    const at = draft.now + backoff(failures, TIMINGS.files.retry);
    const error = { ...failure, at: isoTime(draft.now) };
    task.copying = { at, causeId: draft.arrival.id, failures: failures + 1, error };
    return;
  }
  task.copying = undefined;
  // Its subscribers were told of an end that lacked these files.
  if (copying.error && task.confirmed && !task.heldEnd) draft.emit('task.confirmed');
}
