import { faultReporter } from '../config/logger.js';
import type { Logger } from '../config/options.js';
import type { Metrics } from '../support/metrics.js';
import { isoTime, truncate } from '../support/text.js';
import type { Clock } from './clock.js';
import { Loop, type LoopSpec } from './loop.js';
import { TIMINGS } from './timings.js';

export interface LoopHealth {
  name: string;
  /** Both are absent while it is healthy. */
  failingSince?: string;
  error?: string;
}

/** Runs all of a process's background loops, and knows their health. For timed work, see `due-work.ts`. */
export class Runner {
  /** Without signals, polling is the only way to hear of work. */
  hasSignals = true;
  readonly #loops = new Set<Loop>();

  constructor(
    readonly clock: Clock,
    private readonly log: Logger,
    private readonly metrics: Metrics,
  ) {}

  start(spec: LoopSpec): Loop {
    const { pollMs, pollWithoutSignalsMs } = TIMINGS.runner;
    const report = faultReporter(this.log, spec.failure, { loop: spec.name, ...spec.fields });
    const loop: Loop = new Loop(spec, {
      clock: this.clock,
      pollMs: () => (this.hasSignals ? pollMs : pollWithoutSignalsMs),
      onError: (error) => {
        this.metrics.loopFailures.inc({ loop: spec.name });
        report(error);
      },
      onStop: () => this.#loops.delete(loop),
    });
    this.#loops.add(loop);
    return loop;
  }

  /** For when signals may have been missed, or the clock has jumped. */
  pollAll(): void {
    for (const loop of this.#loops) loop.poll();
  }

  get isIdle(): boolean {
    return [...this.#loops].every(({ isIdle }) => isIdle);
  }

  health(): LoopHealth[] {
    return Array.from(this.#loops, ({ name, fault }) =>
      fault ? { name, failingSince: isoTime(fault.since), error: truncate(fault.error, 300) } : { name },
    );
  }
}
