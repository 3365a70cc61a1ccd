import type { Update } from '../protocol/model.js';
import { lengthOf } from '../tasks/following-rules.js';

/** Knows where in its artifact each chunk of one stream belongs. */
export class Offsets {
  readonly #lengths = new Map<string, number>();
  /** The stream has shown every artifact that the task has, so one that it has not shown is empty. */
  #hasShownAll: boolean;

  /** `isFromStart`: the stream began with its task. */
  constructor(isFromStart = false) {
    this.#hasShownAll = isFromStart;
  }

  /** Notes an update. For a chunk, returns its offset if the stream has shown all that came before it. */
  place(update: Update): number | undefined {
    if (update.kind === 'snapshot') {
      this.#hasShownAll = true;
      for (const { artifactId, parts } of update.artifacts) this.#lengths.set(artifactId, lengthOf(parts));
    }
    if (update.kind !== 'artifact') return undefined;
    const { artifactId, parts } = update.artifact;
    const offset = update.append ? (this.#lengths.get(artifactId) ?? (this.#hasShownAll ? 0 : undefined)) : 0;
    if (offset !== undefined) this.#lengths.set(artifactId, offset + lengthOf(parts));
    return offset;
  }
}
