export interface Backoff {
  firstMs: number;
  maxMs: number;
  /** Default 2. */
  factor?: number;
}

/** The pause after `earlier` pauses in a row. */
export function backoff(earlier: number, { firstMs, maxMs, factor = 2 }: Backoff): number {
  // The exponent is bounded, since a first pause of 0 times Infinity is not a number.
  return Math.min(firstMs * factor ** Math.min(earlier, 100), maxMs);
}

/** The same growth for a wait whose tries nobody counts: each pause is a share of the wait so far. */
export function backoffByAge(ageMs: number, { firstMs, maxMs }: Backoff, share = 0.5): number {
  return Math.min(Math.max(Math.round(ageMs * share), firstMs), maxMs);
}
