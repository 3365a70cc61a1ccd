export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Drops undefined fields, so that a value is unchanged by a round trip through JSON. */
export function compact<T extends object>(value: T): T {
  const kept: Partial<T> = {};
  for (const key in value) if (value[key] !== undefined) kept[key] = value[key];
  return kept as T;
}

export const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0);

export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function setOrDelete<Key, Value>(map: Map<Key, Value>, key: Key, value: Value | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}

export function parseStored<T>(json: string | false | null | undefined): T | undefined {
  return json ? (JSON.parse(json) as T) : undefined;
}

/** A JSON merge patch. Names are the same if `identity` makes them so. */
export function patched(
  target: unknown,
  changes: unknown,
  identity = (name: string): string => name,
): unknown {
  if (!isObject(changes)) return changes;
  const fields = new Map(
    Object.entries(isObject(target) ? target : {}).map((field) => [identity(field[0]), field]),
  );
  for (const [name, value] of Object.entries(compact(changes))) {
    if (value === null) fields.delete(identity(name));
    else fields.set(identity(name), [name, patched(fields.get(identity(name))?.[1], value, identity)]);
  }
  return Object.fromEntries(fields.values());
}

/** For `patched`: headers' names differ only in case. */
export const caseless = (name: string): string => name.toLowerCase();

export const lowerCased = (headers: Record<string, string> = {}): Record<string, string> =>
  Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));

/** Whether `labels` has all of `wanted`. */
export function hasLabels(
  labels: Record<string, string> | undefined,
  wanted: Record<string, string> = {},
): boolean {
  return Object.entries(wanted).every(([key, value]) => labels?.[key] === value);
}

/**
 * A deep copy of plain JSON data, less its undefined fields. It is faster than a round trip through JSON, because it
 * shares the strings. It does not convert other values, such as a Date.
 */
export function copyJson<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item: unknown) => copyJson(item ?? null)) as T;
  // Assigning to this name would set the copy's prototype.
  if (Object.hasOwn(value, '__proto__')) return JSON.parse(JSON.stringify(value)) as T;
  const copy: Partial<T> = {};
  for (const key in value) if (value[key] !== undefined) copy[key] = copyJson(value[key]);
  return copy as T;
}
