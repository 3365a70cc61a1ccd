// A large file in an agent's answer is not read into memory. Its part reads as stored from the start, and its bytes wait
// in a temporary file until intake stores them, or puts them back into the part.
import type { Part } from '../protocol/model.js';
import type { FileBytes } from '../support/file-bytes.js';

interface Waiting {
  file: FileBytes;
  /** Frees the temporary file. It may be called more than once. */
  release(): void;
}

/** The parts whose bytes are not stored yet. */
export const spooledParts = new WeakMap<Part, Waiting>();

export function attachBytes(part: Part, file: FileBytes, free: () => void): void {
  delete part.raw;
  part.stored = { size: file.size, sha256: file.sha256 };
  let isFree = false;
  const release = (): void => {
    if (!isFree) free();
    isFree = true;
  };
  spooledParts.set(part, { file, release });
}
