import { hash } from 'node:crypto';

/** Each `stream` has its own sequence, so the plan does not depend on which of them draws first. */
export function seeded(seed, stream) {
  let draws = 0;
  const next = () => hash('sha256', `${seed} ${stream} ${draws++}`, 'buffer').readUInt32BE() / 2 ** 32;
  return {
    between: (low, high) => low + next() * (high - low),
    pick: (items) => items[Math.floor(next() * items.length)],
    shuffle: (items) =>
      items
        .map((item) => ({ item, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}
