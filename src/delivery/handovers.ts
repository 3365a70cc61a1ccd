import type { PartitionKeys } from '../redis/connection/keys.js';
import type { Offer } from '../redis/stores/deliveries/offers.js';

/** Asks a subscriber to take up to `most` lanes, and to keep room for them until `committed` settles. It may decline. */
type Offering = (keys: PartitionKeys, most: number, committed: Promise<void>) => Offer | undefined;

/** The subscribers in this process, to which a commit can hand its events with no claim and no second read. */
export class Handovers {
  readonly #offerings = new Set<Offering>();

  /** Returns the function that removes the subscriber again. */
  add(offering: Offering): () => void {
    this.#offerings.add(offering);
    return () => void this.#offerings.delete(offering);
  }

  /** Runs a commit of `subjects` subjects, with what the subscribers offer to take of it. */
  during<T>(keys: PartitionKeys, subjects: number, commit: (offers: Offer[]) => Promise<T>): Promise<T> {
    let end: (() => void) | undefined;
    const committed = new Promise<void>((resolve) => (end = resolve));
    const offers = [...this.#offerings].flatMap((offer) => offer(keys, subjects, committed) ?? []);
    return commit(offers).finally(end);
  }
}
