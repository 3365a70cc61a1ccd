import { z } from 'zod';
import { noSuchTask } from '../agents/task-refs.js';
import { hashToken, tokenMatches } from '../config/secrets.js';
import { labelFilterSchema, labelsSchema } from '../config/terms.js';
import type { StoredKey } from '../redis/stores/keys.js';
import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { randomId } from '../support/ids.js';
import { compact, hasLabels } from '../support/objects.js';
import { pageSchema, type Page } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { idSchema, msOf, validate } from '../support/validate.js';
import { hasAllLabels, splitLabel } from '../tasks/head.js';
import type { Labels } from '../tasks/records.js';
import { Scope } from './scope.js';
import {
  keyOptionsSchema,
  RIGHTS,
  type Caller,
  type KeyOptions,
  type KeyRecord,
  type Right,
} from './types.js';

/** A token holds its key's id, so that checking it takes one read, which is cached. */
const TOKEN = /^(key_[\da-f]{24})_[\da-f]{64}$/;

const TASK_RIGHTS: Right[] = ['read', 'reply', 'cancel'];

export const ROOT: Caller = { name: 'root', can: [...RIGHTS] };

export const keyFilterSchema = pageSchema.extend({ label: labelFilterSchema.optional() });

const noSuchKey = (): InboxError => new InboxError('not_found', 'There is no such key');

function toRecord({ hash: _hash, can, createdAt, expiresAt, ...key }: StoredKey): KeyRecord {
  return compact({
    ...key,
    can: can as Right[],
    createdAt: isoTime(createdAt),
    expiresAt: isoTime(expiresAt),
  });
}

const isValid = ({ store }: Runtime, { expiresAt = Infinity }: StoredKey): boolean =>
  store.db.now() < expiresAt;

/** Undefined for a token that is wrong, has expired or has been revoked. */
export async function keyForToken(runtime: Runtime, token: string): Promise<KeyRecord | undefined> {
  const id = TOKEN.exec(token)?.[1];
  const key = id === undefined ? undefined : await runtime.store.keys.cached(id);
  return key && tokenMatches(token, key.hash) && isValid(runtime, key) ? toRecord(key) : undefined;
}

/** A maker's labels go to all that it makes. Throws if `given` has another value for one of them. */
export function withOwnLabels({ labels: own }: Caller, given: Labels | undefined): Labels | undefined {
  const clash = Object.keys(own ?? {}).find((name) => (given?.[name] ?? own?.[name]) !== own?.[name]);
  if (clash !== undefined)
    throw new InboxError(
      'forbidden',
      `${z.core.toDotPath(['labels', clash])}: is set by the key, and cannot be changed with it`,
    );
  return own ? { ...given, ...own } : given;
}

function expiryOf(maker: Caller, { task, ttlMs }: KeyOptions, now: number): number | undefined {
  const latest = msOf(maker.expiresAt) ?? Infinity;
  if (ttlMs !== undefined && now + ttlMs > latest)
    throw new InboxError(
      'forbidden',
      `ttlMs: must not outlast the key that makes it, which expires at ${maker.expiresAt}`,
    );
  const expiresAt = Math.min(now + (ttlMs ?? (task ? TIMINGS.keys.taskKeyMs : Infinity)), latest);
  return expiresAt < Infinity ? expiresAt : undefined;
}

/** The token is shown this once. */
export async function createKey(
  runtime: Runtime,
  maker: Caller,
  given: KeyOptions,
): Promise<KeyRecord & { token: string }> {
  const { store } = runtime;
  const options = validate(keyOptionsSchema, given);
  const { name, task } = options;
  const can = RIGHTS.filter((right) => options.can.includes(right));
  if (task && can.some((right) => !TASK_RIGHTS.includes(right)))
    throw new InboxError('invalid_input', `can: a key for one task can only ${TASK_RIGHTS.join(', ')}`);
  const lacking = can.filter((right) => !maker.can.includes(right));
  if (lacking.length > 0)
    throw new InboxError('forbidden', `can: the key that makes it cannot ${lacking.join(' or ')} itself`);
  const labels = validate(labelsSchema.optional(), withOwnLabels(maker, options.labels), 'labels');
  if (task && !(await new Scope(runtime, { labels }).hasTask(task))) throw noSuchTask(task.agent);

  const [id, createdAt] = [randomId('key'), store.db.now()];
  const token = randomId(id, 32);
  const expiresAt = expiryOf(maker, options, createdAt);
  const key = { id, name, can, labels, task, hash: hashToken(token), madeBy: maker.id, createdAt, expiresAt };
  await store.keys.update(id, () => ({ next: key }));
  return { ...toRecord(key), token };
}

/** Newest first. */
export async function listKeys(runtime: Runtime, filter: object = {}): Promise<Page<KeyRecord>> {
  const { label = [], ...options } = validate(keyFilterSchema, filter);
  const labels = label.map(splitLabel);
  const page = await runtime.store.keys.newest(labels[0], options);
  const items = page.items.filter((key) => isValid(runtime, key) && hasAllLabels(key.labels, labels));
  return { ...page, items: items.map(toRecord) };
}

/** A caller with labels can revoke only the keys that have them. */
export async function deleteKey({ store }: Runtime, { labels }: Caller, id: string): Promise<void> {
  const key = await store.keys.get(validate(idSchema, id, 'id'));
  if (!key || !hasLabels(key.labels, labels)) throw noSuchKey();
  await store.keys.revoke(key);
}

/** An expired key is refused by its time. This only frees its memory. */
export function keyExpiry({ store: { db, keys } }: Runtime): DueWork {
  return {
    name: 'expire-keys',
    failure: 'Cannot remove expired keys; trying again',
    sets: [{ slot: db.registry, key: db.registry.keysExpiring() }],
    concurrency: 100,
    run: (id) => keys.delete(id).then(() => Infinity),
  };
}
