import { sleep } from '../support/async.js';

/** How a test has moved the clock or sped it up. It is stored in Redis, so that all processes of the inbox share it. */
export interface Pace {
  movedMs: number;
  speed: number;
  /** The real time from which `speed` counts. */
  since: number;
}

const { timeOrigin } = performance;
const localTime = (): number => timeOrigin + performance.now();

/** The inbox's time. It follows Redis's without a round trip, so all processes agree on what is due. */
export class Clock {
  pace: Pace = { movedMs: 0, speed: 1, since: 0 };
  #offsetMs = 0;

  now(): number {
    return Math.floor(localTime() + this.#offsetMs) + this.aheadMs;
  }

  /** How far it is ahead of Redis's own time. 0 outside tests. */
  get aheadMs(): number {
    const { movedMs, speed, since } = this.pace;
    return speed === 1 ? movedMs : movedMs + Math.floor((speed - 1) * (localTime() + this.#offsetMs - since));
  }

  /** How long `ms` of this clock take, for a timer. */
  realMs(ms: number): number {
    return Math.ceil(ms / this.pace.speed);
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return sleep(this.realMs(ms), signal);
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
