// A result that comes word by word, and a handler that puts it together.
import { textOf } from '../../src/protocol/text.js';

const PIECES = Array.from({ length: 30 }, (_, index) => `w${index} `);
export const WORDS = PIECES.join('');

/** The script "drip" for `startAgent`. It stops before the words in `stops`, each time until `goOn` is called. */
export function dripping({ isSilentAtFirst = false, stops = [isSilentAtFirst ? 0 : 5] } = {}) {
  const resolvers = [];
  const waits = new Map(stops.map((index) => [index, new Promise((resolve) => resolvers.push(resolve))]));
  async function drip(turn) {
    await turn.status('working');
    for (const [index, piece] of PIECES.entries()) {
      await waits.get(index);
      await turn.chunk(piece, index > 0);
    }
    await turn.status('completed');
  }
  return { scripts: { drip }, goOn: () => resolvers.shift()() };
}

/** `held` gets the text after each event. An event that comes again is skipped by its id, as in any handler. */
export function joiner() {
  const held = [];
  const seen = new Set();
  const join = ({ id, append, artifact }) => {
    if (!seen.has(id)) held.push((append ? (held.at(-1) ?? '') : '') + textOf(artifact));
    seen.add(id);
  };
  return { held, handlers: { 'artifact.updated': join } };
}
