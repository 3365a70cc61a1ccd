export function percentile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))];
}

export const median = (values) => percentile(values, 0.5);

export const megabytes = (bytes) => bytes / 1e6;

/** The median of each figure over several rounds. */
export function medians(rounds) {
  return Object.fromEntries(
    Object.keys(rounds[0]).map((name) => [name, median(rounds.map((round) => round[name]))]),
  );
}

/** Prints rows of figures, each to three or more significant digits. */
export function show(title, rows) {
  const rounded = (value) => (value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
  const tidy = (row) =>
    Object.fromEntries(Object.entries(row).map(([name, value]) => [name, rounded(value)]));
  console.log(`\n${title}`);
  console.table(Object.fromEntries(Object.entries(rows).map(([name, row]) => [name, tidy(row)])));
}
