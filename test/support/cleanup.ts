import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from './until.js';

const deferred = [];

/** Runs `undo` after the test, last in first out. */
export function defer(undo) {
  deferred.push(undo);
}

export async function cleanUp() {
  const errors = [];
  for (const undo of deferred.splice(0).reverse()) {
    try {
      await undo();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'inbox-'));
  // An embedded Redis may still be writing its last words.
  defer(() => eventually(() => rmSync(folder, { recursive: true, force: true })));
  return folder;
}
