/** A token bucket that holds one second's worth. */
export class RateLimit {
  #tokens = Infinity;
  #refilledAt = performance.now();

  available(perSecond: number): number {
    const now = performance.now();
    const earned = ((now - this.#refilledAt) / 1000) * perSecond;
    this.#tokens = Math.min(Math.max(perSecond, 1), this.#tokens + earned);
    this.#refilledAt = now;
    return Math.max(0, Math.floor(this.#tokens));
  }

  /** Whether more has been spent than earned. */
  isOverdrawn(perSecond: number): boolean {
    this.available(perSecond);
    return this.#tokens < 0;
  }

  spend(count: number): void {
    this.#tokens -= count;
  }

  /** Spends one token, even if it has yet to be earned. Returns how long to wait before using it, in ms. */
  reserve(perSecond: number): number {
    this.available(perSecond);
    this.spend(1);
    return Math.ceil(Math.max(0, (-1000 * this.#tokens) / perSecond));
  }

  take(perSecond: number): boolean {
    if (this.available(perSecond) < 1) return false;
    this.spend(1);
    return true;
  }
}
