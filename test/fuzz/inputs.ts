// Makes bad inputs from good ones.
import fc from 'fast-check';

const DEPTH = 20_000;

/** JSON that `JSON.stringify` cannot write, by the text that stands for it until then. */
const UNWRITABLE = {
  '<deep list>': '['.repeat(DEPTH) + ']'.repeat(DEPTH),
  '<deep object>': `${'{"message":'.repeat(DEPTH)}0${'}'.repeat(DEPTH)}`,
  '<infinity>': '1e999',
};

export const jsonText = (value) =>
  JSON.stringify(value ?? null).replace(/"(<[a-z ]+>)"/g, (whole, name) => UNWRITABLE[name] ?? whole);

/** Texts that mean something to JavaScript, Lua, Redis, a URL or a header. */
export const oddText = fc.oneof(
  fc.constantFrom('', ' ', '-', '..', '%', '%zz', '\0', 'a\r\nb', '{a}:b #1', '__proto__', 'constructor'),
  fc.constantFrom('\ud800', 'abcdefg\udc00', '\ufffd', '😀', 'x'.repeat(513), '?%=%', 'A', 'AA=A', '-_-_'),
  fc.string({ unit: 'binary' }),
);

/** One of each kind of wrong value. No text and no number can be made of the object. */
export const WRONG_VALUES = [null, -1.5, '\ud800', [null], { toString: 0 }, ...Object.keys(UNWRITABLE)];

const oddValue = fc.oneof(
  oddText,
  fc.constantFrom(...WRONG_VALUES),
  fc.constantFrom(true, 0, -1, 3, 2 ** 53, -1e300, [], {}, [[]], [{}]),
  fc.constantFrom('completed', 'input-required', 'task', 'message', '9999-12-31T23:59:60-23:59'),
  fc.jsonValue({ maxDepth: 2 }),
);

const fieldName = fc.constantFrom(
  ...`id taskId task_id contextId kind status state message timestamp seconds artifact artifacts index append
  lastChunk parts content text raw url data file bytes stored metadata history result error code
  __proto__ toString length`.split(/\s+/),
);

/** Every place in a value, as its holder and its name there. */
function placesIn(holder) {
  if (typeof holder !== 'object' || holder === null) return [];
  return Object.keys(holder).flatMap((name) => [[holder, name], ...placesIn(holder[name])]);
}

const copy = (value) => JSON.parse(JSON.stringify(value ?? null));

/** Plain assignment to `__proto__` would make no field. */
const put = (holder, name, value) =>
  Object.defineProperty(holder, name, { value, enumerable: true, writable: true, configurable: true });

const EDITS = {
  replace: (holder, name, { value }) => put(holder, name, copy(value)),
  remove: (holder, name) => delete holder[name],
  wrap: (holder, name) => put(holder, name, [holder[name]]),
  move: (holder, name, { other }) => put(holder, name, copy(other)),
  extend: (holder, name, { text }) =>
    put(holder, name, typeof holder[name] === 'string' ? holder[name] + text : text),
  add: (holder, name, { field, value }) =>
    Array.isArray(holder) ? holder.push(copy(holder[name])) : put(holder, field, copy(value)),
};

/** fast-check prefers small numbers, which would spare the fields that come late. */
export const position = fc.noBias(fc.nat(9999));

const edit = fc.record({
  kind: fc.constantFrom('replace', 'replace', ...Object.keys(EDITS)),
  at: position,
  from: position,
  field: fieldName,
  value: oddValue,
  text: oddText,
});

function edited(sample, edits) {
  const root = { value: copy(sample) };
  for (const { kind, at, from, ...rest } of edits) {
    const places = placesIn(root);
    if (places.length === 0) break;
    const [[holder, name], [otherHolder, otherName]] = [at, from].map((n) => places[n % places.length]);
    EDITS[kind](holder, name, { ...rest, other: otherHolder[otherName] });
  }
  return root.value;
}

export const oneOf = (samples) => fc.noBias(fc.constantFrom(...samples));

/** One of the samples, with up to four changes to its structure. Write it with `jsonText`. */
export const mutated = (samples) =>
  fc.tuple(oneOf(samples), fc.array(edit, { maxLength: 4 })).map((pair) => edited(...pair));

const splice = fc.tuple(
  position,
  fc.nat(4),
  fc.oneof(
    fc.uint8Array({ maxLength: 3 }),
    fc.constantFrom(...'"\\{}[],:;\t\r\n =\ufeff').map((text) => Buffer.from(text)),
  ),
);

/** A text's bytes, with a few of them added, dropped or replaced. */
export const damaged = (texts) =>
  fc.tuple(texts, fc.array(splice, { minLength: 1, maxLength: 3 })).map(([text, splices]) =>
    splices.reduce((bytes, [at, dropped, added]) => {
      const start = at % (bytes.length + 1);
      return Buffer.concat([bytes.subarray(0, start), added, bytes.subarray(start + dropped)]);
    }, Buffer.from(text)),
  );

export const anyBytes = fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes));

/** Mostly mutations of the samples, since few other bodies get past the first check. */
export const bodiesLike = (samples) =>
  fc.oneof(
    { weight: 12, arbitrary: mutated(samples).map((value) => Buffer.from(jsonText(value))) },
    { weight: 2, arbitrary: damaged(oneOf(samples).map(jsonText)) },
    { weight: 1, arbitrary: fc.json().map((text) => Buffer.from(text)) },
    { weight: 1, arbitrary: anyBytes },
  );

/** Texts on which a pattern that backtracks takes minutes. */
export const LONG_RUNS = [' ', '\n', 'a', '0', '=', '/', '<', '_a', 'task '].map(
  (unit) => `${unit.repeat(400_000 / unit.length)}!`,
);

/** The sample's JSON, once for each of its places, with `wrong` in that place. */
export function* withEachReplaced(sample, wrong) {
  const value = copy(sample);
  for (const [holder, name] of placesIn(value)) {
    const was = holder[name];
    holder[name] = wrong;
    yield jsonText(value);
    holder[name] = was;
  }
}

export function* inPieces(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}
