import { Counter, Gauge, Histogram, Registry } from 'prom-client';

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600];

/** What this process has done. The state that all processes share is in `queries/gauges.ts`. */
export class Metrics {
  readonly registry = new Registry();

  readonly pushes = new Counter({
    name: 'a2a_inbox_pushes_total',
    help: 'Pushes that this process judged.',
    labelNames: ['agent', 'verdict'] as const,
    registers: [this.registry],
  });

  readonly deliveries = new Counter({
    name: 'a2a_inbox_deliveries_total',
    help: 'Attempts to deliver an event: delivered, retried or dead.',
    labelNames: ['subscriber', 'outcome'] as const,
    registers: [this.registry],
  });

  readonly fetchFailures = new Counter({
    name: 'a2a_inbox_fetch_failures_total',
    help: 'Fetches of tasks that gave no result, by error code.',
    labelNames: ['agent', 'code'] as const,
    registers: [this.registry],
  });

  readonly openStreams = new Gauge({
    name: 'a2a_inbox_open_streams',
    help: 'Streams that this process holds.',
    registers: [this.registry],
  });

  readonly streamBreaks = new Counter({
    name: 'a2a_inbox_stream_breaks_total',
    help: 'Streams that broke, stalled or were refused.',
    labelNames: ['agent'] as const,
    registers: [this.registry],
  });

  readonly sends = new Counter({
    name: 'a2a_inbox_sends_total',
    help: 'Tries at sending a message, by the status that they left the request in.',
    labelNames: ['agent', 'status'] as const,
    registers: [this.registry],
  });

  readonly archiveFailures = new Counter({
    name: 'a2a_inbox_archive_failures_total',
    help: 'Calls to the archive that failed, or found an object missing or corrupt.',
    registers: [this.registry],
  });

  readonly loopFailures = new Counter({
    name: 'a2a_inbox_loop_failures_total',
    help: "Failures of this process's background loops.",
    labelNames: ['loop'] as const,
    registers: [this.registry],
  });

  readonly loopFailing = new Gauge({
    name: 'a2a_inbox_loop_failing',
    help: 'Whether a background loop of this process is failing.',
    labelNames: ['loop'] as const,
    registers: [this.registry],
  });

  readonly redisUp = new Gauge({
    name: 'a2a_inbox_redis_up',
    help: 'Whether this process can reach Redis.',
    registers: [this.registry],
  });

  readonly replicas = new Gauge({
    name: 'a2a_inbox_redis_replicas',
    help: "Redis's replicas: those that this process's writes wait for, and those that it goes on without.",
    labelNames: ['state'] as const,
    registers: [this.registry],
  });

  readonly ackSeconds = new Histogram({
    name: 'a2a_inbox_ack_seconds',
    help: 'From the arrival of a push to its 202.',
    buckets: SECONDS,
    registers: [this.registry],
  });

  readonly endToEndSeconds = new Histogram({
    name: 'a2a_inbox_end_to_end_seconds',
    help: 'From the arrival of news to the end of its delivery.',
    labelNames: ['subscriber'] as const,
    buckets: SECONDS,
    registers: [this.registry],
  });
}
