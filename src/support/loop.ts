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

  async wait(ms: number): Promise<void> {
    if (!this.#rung) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#endWait = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    this.#rung = false;
  }
}

/** Runs `step` now, then after each pause of `intervalMs` or each `wake`, never twice at once. */
export class Loop implements Running {
  readonly #bell = new Bell();
  readonly #finished: Promise<void>;
  #stopped = false;

  readonly wake = this.#bell.ring;

  constructor(intervalMs: number, step: () => Promise<void>, onError: (error: unknown) => void) {
    this.#finished = (async () => {
      // Lets the owner finish constructing before the first step.
      await Promise.resolve();
      while (!this.#stopped) {
        await step().catch(onError);
        await this.#bell.wait(intervalMs);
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
