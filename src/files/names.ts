const MAX_NAME_BYTES = 200;
const MAX_EXTENSION_LENGTH = 16;

/** Control characters, marks that hide or reverse text, and what Windows refuses in a name. */
const UNSAFE = /[\p{Cc}\p{Cs}\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069<>:"|?*]/gu;
const DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

function split(name: string): [stem: string, extension: string] {
  const dot = name.lastIndexOf('.');
  return dot > 0 && name.length - dot <= MAX_EXTENSION_LENGTH
    ? [name.slice(0, dot), name.slice(dot)]
    : [name, ''];
}

/** An agent's name for a file, as a name that stays in its folder, is not hidden and is no flag. */
export function safeName(filename: string | undefined, fallback: string): string {
  const last = filename?.split(/[/\\]/).at(-1) ?? '';
  const [stem, extension] = split(last.replace(UNSAFE, '_').replace(/^[\s.-]+/, ''));
  let short = '';
  for (const character of stem) {
    if (Buffer.byteLength(short + character + extension) > MAX_NAME_BYTES) break;
    short += character;
  }
  const name = (short + extension).replace(/[\s.]+$/, '');
  return DEVICE.test(name) ? `_${name}` : name || fallback;
}

/** `report.pdf` for the first of that name, then `report-2.pdf`. */
export function numbered(name: string, count: number): string {
  const [stem, extension] = split(name);
  return count === 1 ? name : `${stem}-${count}${extension}`;
}
