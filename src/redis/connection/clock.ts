const localTime = (): number => performance.timeOrigin + performance.now();

/** Redis's time, without a trip for each look. All processes then agree on what is due, whatever their own clocks say. */
export class Clock {
  #offsetMs = 0;

  now(): number {
    return Math.floor(localTime() + this.#offsetMs);
  }

  /** Moves the clock only as far as the reading proves it wrong, so that a slow answer does no harm. */
  async sync<Reading extends { time: number }>(read: () => Promise<Reading>): Promise<Reading> {
    const sentAt = localTime();
    const reading = await read();
    // Redis's time is rounded down to the millisecond.
    this.#offsetMs = Math.min(
      Math.max(this.#offsetMs, reading.time - localTime()),
      reading.time + 1 - sentAt,
    );
    return reading;
  }
}
