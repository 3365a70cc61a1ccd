import type { Tempo } from './tempo.js';

/** Anything that runs in the background until it is told to stop. */
export interface Running {
  stop(): Promise<void>;
}

/** A wait that can be cut short. A ring that comes while nobody waits ends the next wait at once. */
export class Bell {
  #rung = false;
  #endWait: (() => void) | undefined;

  readonly ring = (): void => {
    this.#rung = true;
    this.#endWait?.();
  };

  /** Resolves to whether it was rung. */
  async wait(ms: number): Promise<boolean> {
    if (!this.#rung) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#endWait = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    const wasRung = this.#rung;
    this.#rung = false;
    return wasRung;
  }
}

/** Runs `step` now, then after each pause of `intervalMs` or each `wake`, never twice at once. With a `tempo`, it pauses longer at rest. */
export class Loop implements Running {
  readonly #bell = new Bell();
  readonly #finished: Promise<void>;
  #stopped = false;

  readonly wake = this.#bell.ring;

  constructor(
    intervalMs: number,
    step: () => Promise<void>,
    onError: (error: unknown) => void,
    tempo?: Tempo,
  ) {
    this.#finished = (async () => {
      // Lets the owner finish constructing before the first step.
      await Promise.resolve();
      while (!this.#stopped) {
        await step().catch(onError);
        const lookedAt = performance.now();
        while (!(await this.#bell.wait(intervalMs)) && tempo && !tempo.isTimeToLook(lookedAt, 0));
      }
    })();
  }

  stop(): Promise<void> {
    this.#stopped = true;
    this.wake();
    return this.#finished;
  }
}

export async function stopAll(running: Running[]): Promise<void> {
  await Promise.all(running.map((each) => each.stop()));
}
