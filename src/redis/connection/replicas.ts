import type { Logger } from '../../config/options.js';
import { faultOf, unavailable } from './faults.js';
import type { Nodes, Slot } from './nodes.js';
import { Primary } from './primary.js';

const replaced = (): Error => unavailable('the connection to the primary has changed');

/** Makes writes survive a failover, by waiting until the primary's replicas have them. */
export class Replicas {
  /** By the link that leads to each. */
  readonly #primaries = new Map<object, Primary>();
  #hasSeenAny = false;

  constructor(
    private readonly nodes: Nodes,
    private readonly slots: () => Slot[],
    private readonly waitMs: number,
    private readonly log: Logger,
  ) {}

  /** Over all primaries: the replicas that writes wait for, and those that they have had and go on without. */
  get counts(): { awaited: number; missing: number } {
    const primaries = [...this.#primaries.values()];
    return {
      awaited: primaries.reduce((sum, { awaited }) => sum + awaited, 0),
      missing: primaries.reduce((sum, { missing }) => sum + missing, 0),
    };
  }

  /** Counts each primary's replicas, and forgets the primaries that have been replaced. */
  async count(): Promise<void> {
    if (this.waitMs === 0) return;
    const current = new Set(this.slots().map((slot) => this.#primaryOf(slot)));
    for (const [link, primary] of this.#primaries) {
      this.#hasSeenAny ||= primary.awaited + primary.missing > 0;
      if (current.has(primary)) continue;
      primary.close();
      this.#primaries.delete(link);
    }
    // The connection reports its own outage, and a write counts again by itself.
    await Promise.allSettled([...this.#primaries.values()].map((primary) => primary.count()));
  }

  /**
   * Runs `work`, and resolves once the replicas have all that it wrote or read in the slot. Throws `redis_unavailable`
   * if a failover may have undone that. A silent replica holds this up for some seconds; with `isPatient` false it
   * throws instead, if it can before `work` has run.
   */
  async confirm<T>(slot: Slot, work: () => Promise<T>, isPatient = true): Promise<T> {
    if (this.waitMs === 0) return work();
    const primary = this.#primaryOf(slot);
    if (primary?.isInDoubt && !isPatient) throw unavailable('a replica does not answer');
    const [working, counting] = [work(), this.#refresh(primary)];
    const result = await (counting ? Promise.all([working, counting]).then(() => working) : working);
    const current = this.#primaryOf(slot);
    if (current !== primary) await this.#refresh(current);
    if (!this.#isInUse()) return result;
    if (!primary || current !== primary) throw replaced();
    await primary.confirm(isPatient).catch((error: unknown) => {
      throw faultOf(error, false);
    });
    return result;
  }

  /** Like `confirm`, for work that may write in any slot. */
  confirmEverywhere<T>(work: () => Promise<T>): Promise<T> {
    const oneOfEach = new Map(this.slots().map((slot) => [this.nodes.linkOf(slot), slot]));
    return [...oneOfEach.values()].reduce((inner, slot) => () => this.confirm(slot, inner), work)();
  }

  /**
   * Whether a replica may have taken over the slot. A replaced primary goes on answering for some seconds, so an
   * answer from it proves nothing.
   */
  mayBeReplaced(slot: Slot): boolean {
    return this.#isInUse() && (this.#primaryOf(slot)?.mayBeReplaced ?? false);
  }

  /** Resolves once the slot's primary is known to have its replicas, or has given them up. Throws if it is replaced. */
  async ruleOutFailover(slot: Slot): Promise<void> {
    if (this.mayBeReplaced(slot)) await this.#refresh(this.#primaryOf(slot));
    if (this.mayBeReplaced(slot)) await this.confirm(slot, () => Promise.resolve());
  }

  /** Whether a write that has been made outlasts a failover. `isStored` reads it back, unless there never was a replica. */
  async keeps(slot: Slot, isStored: () => Promise<boolean>): Promise<boolean> {
    if (this.waitMs === 0) return true;
    await this.#refresh(this.#primaryOf(slot));
    return !this.#isInUse() || this.confirm(slot, isStored);
  }

  #isInUse(): boolean {
    for (const { awaited, missing } of this.#primaries.values()) this.#hasSeenAny ||= awaited + missing > 0;
    return this.#hasSeenAny;
  }

  #refresh(primary: Primary | undefined): Promise<void> | undefined {
    return primary?.refresh()?.catch((error: unknown) => {
      throw faultOf(error, false);
    });
  }

  #primaryOf(slot: Slot): Primary | undefined {
    const link = this.nodes.linkOf(slot);
    if (!link) return undefined;
    const known = this.#primaries.get(link);
    if (known) return known;

    const ownSlot = (): Slot => {
      const own = this.slots().find((each) => this.nodes.linkOf(each) === link);
      if (!own) throw replaced();
      return own;
    };
    const primary = new Primary({
      node: this.nodes.of(slot)!,
      connect: () => this.nodes.connectBeside(this.nodes.of(ownSlot())),
      markerKey: () => `${ownSlot().base}replicas`,
      waitMs: this.waitMs,
      log: this.log,
    });
    this.#primaries.set(link, primary);
    return primary;
  }
}
