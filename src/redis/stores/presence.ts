import { hostname } from 'node:os';
import type { Interest } from './deliveries/filters.js';
import { HEARTBEAT_MS, type Deployment } from './deployment.js';
import { withDeadline } from '../../support/async.js';
import { uniqueId } from '../../support/ids.js';
import { Loop, type Running } from '../../support/loop.js';
import { isoTime } from '../../support/text.js';

/** Tells the other processes which roles this one plays, and what its handlers want. */
export class Presence implements Running {
  readonly #deployment: Deployment;
  readonly #id = `${hostname()}-${process.pid}-${uniqueId().slice(-4)}`;
  readonly #startedAt = isoTime(Date.now());
  readonly #parts = new Set<{ role: string; interest?: Interest }>();
  #loop: Loop | undefined;
  #hasLeft = false;

  constructor(deployment: Deployment) {
    this.#deployment = deployment;
  }

  /** Returns the function that gives the role up. */
  play(role: string, interest?: Interest): () => void {
    const part = { role, interest };
    this.#parts.add(part);
    // An outage is reported by the connection itself.
    this.#loop ??= new Loop(
      HEARTBEAT_MS,
      () => this.beat(),
      () => undefined,
    );
    this.#loop.wake();
    return () => {
      this.#parts.delete(part);
      this.#loop?.wake();
    };
  }

  async beat(): Promise<void> {
    if (this.#hasLeft) return;
    const parts = [...this.#parts];
    return this.#deployment.beat({
      id: this.#id,
      roles: [...new Set(parts.map(({ role }) => role))],
      interests: parts.flatMap(({ role, interest }) => (interest ? { role, ...interest } : [])),
      startedAt: this.#startedAt,
    });
  }

  async stop(): Promise<void> {
    this.#hasLeft = true;
    if (!this.#loop) return;
    const left = this.#loop.stop().then(() => this.#deployment.leave(this.#id));
    // If this fails, the others drop the entry once it is old.
    await withDeadline(left, 1000, () => undefined).catch(() => undefined);
  }
}
