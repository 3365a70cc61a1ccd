import { hostname } from 'node:os';
import { HEARTBEAT_MS, type Deployment } from './deployment.js';
import { withDeadline } from '../../support/async.js';
import { uniqueId } from '../../support/ids.js';
import { Loop, type Running } from '../../support/loop.js';
import { isoTime } from '../../support/text.js';

/** Tells the other processes which roles this one plays, for the console and the command line. */
export class Presence implements Running {
  readonly #deployment: Deployment;
  readonly #id = `${hostname()}-${process.pid}-${uniqueId().slice(-4)}`;
  readonly #startedAt = isoTime(Date.now());
  readonly #roles: string[] = [];
  #loop: Loop | undefined;

  constructor(deployment: Deployment) {
    this.#deployment = deployment;
  }

  /** Returns the function that gives the role up. */
  play(role: string): () => void {
    this.#roles.push(role);
    // An outage is reported by the connection itself.
    this.#loop ??= new Loop(
      HEARTBEAT_MS,
      () => this.beat(),
      () => undefined,
    );
    this.#loop.wake();
    return () => {
      this.#roles.splice(this.#roles.indexOf(role), 1);
      this.#loop?.wake();
    };
  }

  beat(): Promise<void> {
    const roles = [...new Set(this.#roles)];
    return this.#deployment.beat({
      id: this.#id,
      roles,
      startedAt: this.#startedAt,
    });
  }

  async stop(): Promise<void> {
    if (!this.#loop) return;
    const left = this.#loop.stop().then(() => this.#deployment.leave(this.#id));
    // If this fails, the others drop the entry once it is old.
    await withDeadline(left, 1000, () => undefined).catch(() => undefined);
  }
}
