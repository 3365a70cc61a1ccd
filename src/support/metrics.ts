import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry, type Metric } from 'prom-client';

// Users do not install prom-client, so the package's declarations must not name its types.
interface Counts<Label extends string> {
  inc(): void;
  inc(labels: Record<Label, string>): void;
}

interface Level<Label extends string> extends Counts<Label> {
  dec(): void;
  set(value: number): void;
  set(labels: Record<Label, string>, value: number): void;
  reset(): void;
}

interface Durations<Label extends string> {
  observe(seconds: number): void;
  observe(labels: Record<Label, string>, seconds: number): void;
}

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600];

/** Node's own. Their timer and their observer cannot be stopped, so a process has one set. */
let processMetrics: Registry | undefined;

/** What this process has done. The state that all processes share is in `queries/gauges.ts`. */
export class Metrics {
  readonly #registry = new Registry();
  readonly registry: { contentType: string; metrics(): Promise<string> } = this.#registry;

  readonly pushes = this.#counter('pushes_total', 'Pushes that this process judged.', 'agent', 'verdict');
  readonly deliveries = this.#counter(
    'deliveries_total',
    'Attempts to deliver an event: delivered, retried or dead.',
    'subscriber',
    'outcome',
  );
  readonly fetchFailures = this.#counter(
    'fetch_failures_total',
    'Fetches of tasks that gave no result, by error code.',
    'agent',
    'code',
  );
  readonly openStreams = this.#gauge('open_streams', 'Streams that this process holds.');
  readonly streamBreaks = this.#counter(
    'stream_breaks_total',
    'Streams that broke, stalled or were refused.',
    'agent',
  );
  readonly sends = this.#counter(
    'sends_total',
    'Tries at sending a message, by the status that they left the request in.',
    'agent',
    'status',
  );
  readonly archiveFailures = this.#counter(
    'archive_failures_total',
    'Calls to the archive that failed, or found an object missing or corrupt.',
  );
  readonly loopFailures = this.#counter(
    'loop_failures_total',
    "Failures of this process's background loops.",
    'loop',
  );
  readonly loopFailing = this.#gauge(
    'loop_failing',
    'Whether a background loop of this process is failing.',
    'loop',
  );
  readonly redisUp = this.#gauge('redis_up', 'Whether this process can reach Redis.');
  readonly replicas = this.#gauge(
    'redis_replicas',
    "Redis's replicas: those that this process's writes wait for, and those that it goes on without.",
    'state',
  );
  readonly ackSeconds = this.#histogram('ack_seconds', 'From the arrival of a push to its 202.');
  readonly endToEndSeconds = this.#histogram(
    'end_to_end_seconds',
    'From the arrival of news to the end of its delivery.',
    'subscriber',
  );

  addProcessMetrics(): void {
    if (!processMetrics) collectDefaultMetrics({ register: (processMetrics = new Registry()) });
    for (const { name } of processMetrics.getMetricsAsArray())
      this.#registry.registerMetric(processMetrics.getSingleMetric(name) as Metric);
  }

  #counter<Label extends string>(name: string, help: string, ...labels: Label[]): Counts<Label> {
    return new Counter(this.#config(name, help, labels));
  }

  #gauge<Label extends string>(name: string, help: string, ...labels: Label[]): Level<Label> {
    return new Gauge(this.#config(name, help, labels));
  }

  #histogram<Label extends string>(name: string, help: string, ...labels: Label[]): Durations<Label> {
    return new Histogram({ ...this.#config(name, help, labels), buckets: SECONDS });
  }

  #config<Label>(name: string, help: string, labelNames: Label[]) {
    return { name: `a2a_inbox_${name}`, help, labelNames, registers: [this.#registry] };
  }
}
