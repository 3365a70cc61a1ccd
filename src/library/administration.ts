import type { AuditEntry, KeyOptions, KeyRecord } from '../access/types.js';
import type { ContentOption } from '../queries/types.js';
import type {
  BacklogEntry,
  DeadLetter,
  DeadLetterSelection,
  ReplayOptions,
  SubscriberChanges,
  SubscriberConfig,
  SubscriberRecord,
} from '../subscribers/types.js';
import type { Page, PageOptions } from '../support/paging.js';

/** The part of an `Inbox` that manages who gets events and who may call. */
export interface Administration<Data> {
  readonly subscribers: {
    /** Creates or changes an HTTP subscriber. A change keeps its secret and its position. */
    set(name: string, config: SubscriberConfig): Promise<SubscriberRecord & { secret: string }>;
    /** Changes only the fields of an HTTP subscriber that are given. `null` clears one. */
    update(name: string, changes: SubscriberChanges): Promise<SubscriberRecord>;
    get(name: string): Promise<SubscriberRecord | undefined>;
    /** An HTTP subscriber's signing secret. */
    secret(name: string): Promise<{ secret: string }>;
    /** Makes a new one. For `overlapMs`, by default a day, callbacks carry both signatures. */
    rotate(name: string, options?: { overlapMs?: number }): Promise<{ secret: string }>;
    /** The tasks in which it has events to get, those that are due first in front. */
    backlog(name: string, options?: PageOptions): Promise<Page<BacklogEntry>>;
    /** Tries now all that is waiting for another attempt. `resume` does so too. */
    retry(name: string): Promise<SubscriberRecord>;
    /** Has past events delivered again, in the background: with their ids, and in order for each task. */
    replay(name: string, options: ReplayOptions): Promise<{ replayed: number }>;
    list(options?: PageOptions): Promise<Page<SubscriberRecord>>;
    /** Its events wait until it is resumed. */
    pause(name: string): Promise<SubscriberRecord>;
    resume(name: string): Promise<SubscriberRecord>;
    /** Drops its backlog and its dead letters too. */
    delete(name: string): Promise<void>;
  };

  readonly deadLetters: {
    /** Newest first. */
    list(filter?: DeadLetterSelection & PageOptions & ContentOption): Promise<Page<DeadLetter<Data>>>;
    /** Delivers them again, with their event ids unchanged. */
    replay(selection?: DeadLetterSelection): Promise<{ replayed: number }>;
    /** Gives them up, which lets retention remove their tasks. It needs a `subscriber` or `ids`. */
    discard(selection: DeadLetterSelection): Promise<{ discarded: number }>;
  };

  readonly keys: {
    /**
     * Makes a key for the HTTP API. Its token is shown this once.
     *
     * @example
     * const { token } = await inbox.keys.create({ name: 'acme', can: ['read', 'send'], labels: { customer: 'acme' } });
     */
    create(options: KeyOptions): Promise<KeyRecord & { token: string }>;
    /** Newest first. */
    list(filter?: PageOptions & { label?: string | string[] }): Promise<Page<KeyRecord>>;
    /** Revokes it, everywhere within five seconds. */
    delete(id: string): Promise<void>;
  };

  readonly audit: {
    /** Who changed, answered, erased or read a secret of what. Newest first. */
    list(options?: PageOptions): Promise<Page<AuditEntry>>;
  };
}
