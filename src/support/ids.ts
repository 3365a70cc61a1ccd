import { hash, randomBytes } from 'node:crypto';

const processTag = randomBytes(6).toString('hex');
let counter = 0;

/** Unique across processes, short and cheap. Guessable, so never a secret. */
export function uniqueId(): string {
  counter += 1;
  return processTag + counter.toString(36);
}

export function randomId(prefix: string, bytes = 12): string {
  return `${prefix}_${randomBytes(bytes).toString('hex')}`;
}

/** Makes a sender's id safe inside a key: no separator, hash tag or space survives, and no two ids collide. */
export function escapeId(id: string): string {
  if (id === '-') return '%002d';
  if (/^[\w.-]*$/.test(id)) return id;
  return id.replace(/[^\w.-]/g, (unit) => `%${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function unescapeId(escaped: string): string {
  return escaped.replace(/%(\w{4})/g, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}

/** JSON with sorted keys, so that equal values read the same however a sender ordered them. */
export function canonicalJson(value: unknown): string {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value ?? null);
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`;
  let fields = '';
  for (const key of Object.keys(value).sort()) {
    const field = (value as Record<string, unknown>)[key];
    if (field !== undefined) fields += `${JSON.stringify(key)}:${canonicalJson(field)},`;
  }
  return `{${fields}}`;
}

/** 132 bits of the SHA-256 of a value's content. */
export function fingerprint(value: unknown): string {
  return hash('sha256', canonicalJson(value), 'base64url').slice(0, 22);
}
