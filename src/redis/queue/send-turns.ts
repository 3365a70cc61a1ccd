import type { Queue } from 'bullmq';
import type { Running } from '../../support/loop.js';
import { Database } from '../connection/database.js';
import { openQueue, QueueWorker } from './worker.js';

/** More than there are agents with a queue, so that none waits for another. */
const TURNS_AT_ONCE = 1000;

/**
 * The BullMQ queue `send`. A job is one worker's turn at one agent's queued requests, and an agent has one job at
 * a time. The requests themselves stay in their store, since a job that stalls is run again and a send must not be.
 */
export class SendTurns {
  readonly #db: Database;
  #opened: Queue<{ agent: string }> | undefined;

  constructor(db: Database) {
    this.#db = db;
  }

  get #queue(): Queue<{ agent: string }> {
    return (this.#opened ??= openQueue(this.#db, 'send', this.#db.registry.base.slice(0, -1)));
  }

  /** Does nothing for an agent that has a job already. */
  async add(agents: string[]): Promise<void> {
    const jobs = agents.map((agent) => ({
      name: 'turn',
      data: { agent },
      opts: { jobId: `agent-${agent}`, removeOnFail: true },
    }));
    await this.#db.use(() =>
      Promise.all(jobs.map(({ name, data, opts }) => this.#queue.add(name, data, opts))),
    );
  }

  work(takeTurn: (agent: string) => Promise<void>, onError: (error: unknown) => void): Running {
    return new QueueWorker(this.#db, this.#queue, {
      connection: this.#db.connect('patient'),
      concurrency: TURNS_AT_ONCE,
      process: ({ data }) => takeTurn(data.agent).catch(onError),
      onError,
    });
  }
}
