// Which parts make up which files. The console imports this, so Node's own modules must stay out of it.
import { fromBase64, toBase64 } from '@exodus/bytes/base64.js';
import { compact, sum } from '../support/objects.js';
import type { Part, Update } from './model.js';

/** A larger file goes to the archive. */
export const MAX_INLINE_BYTES = 10 << 20;
/** A smaller part always stays inline, since an object for it would cost more than it saves. */
export const MIN_STORED_BYTES = 16 << 10;

/** How files of some types begin. */
const SIGNATURES = new Map([
  ['image/png', '\x89PNG\r\n'],
  ['image/jpeg', '\xff\xd8\xff'],
  ['image/gif', 'GIF8'],
  ['image/webp', 'RIFF'],
  ['audio/wav', 'RIFF'],
  ['audio/x-wav', 'RIFF'],
  ['application/pdf', '%PDF-'],
]);

/** Whether a part is a file's bytes, inline or stored, and not a link. */
export const hasBytes = ({ raw, stored, url }: Part): boolean =>
  url === undefined && (raw ?? stored) !== undefined;

/** The number of bytes of a file's part. 0 for a link that has no copy. */
export function sizeOf({ raw = '', stored }: Part): number {
  return stored?.size ?? Math.floor((raw.length * 3) / 4) - (raw.slice(-2).split('=').length - 1);
}

/** Whether these first bytes are those that begin every file of a media type. */
export function hasSignature(mediaType: string | undefined, start: Uint8Array): boolean {
  const signature = SIGNATURES.get(mediaType?.toLowerCase() ?? '');
  return signature !== undefined && String.fromCharCode(...start).startsWith(signature);
}

/** Nothing in A2A tells two images that have no name from two chunks of one image. Their first bytes do. */
function beginsFile({ raw = '', stored, mediaType }: Part): boolean {
  return stored ? stored.beginsFile === true : hasSignature(mediaType, fromBase64(raw.slice(0, 8)));
}

function continues([first]: Part[], part: Part): boolean {
  const { filename = first?.filename, mediaType = first?.mediaType } = part;
  return filename === first?.filename && mediaType === first?.mediaType && !beginsFile(part);
}

/** The files in an artifact's parts, each as its chunks. A chunk with no name belongs to the file before it. */
export function groupChunks(parts: Part[]): Part[][] {
  const files: Part[][] = [];
  const byName = new Map<string, Part[]>();
  let last: Part[] | undefined;
  for (const part of parts) {
    if (part.url !== undefined) {
      files.push([part]);
      last = undefined;
    } else if (hasBytes(part)) {
      const earlier = part.filename === undefined ? last : byName.get(part.filename);
      last = earlier && continues(earlier, part) ? earlier : [];
      if (last.push(part) === 1) files.push(last);
      if (part.filename !== undefined) byName.set(part.filename, last);
    }
  }
  return files;
}

/** Each chunk has its own padding, so their base64 cannot simply be put together. */
function joinBase64(chunks: Part[], size: number): string {
  const bytes = new Uint8Array(size);
  let at = 0;
  for (const { raw = '' } of chunks) {
    const piece = fromBase64(raw);
    bytes.set(piece, at);
    at += piece.length;
  }
  return toBase64(bytes);
}

/** A file's chunks as one part. */
export function joinChunks(chunks: Part[]): Part {
  const first = chunks[0] as Part;
  if (chunks.length === 1) return first;
  const size = sum(chunks.map(sizeOf));
  return chunks.some(({ stored }) => stored)
    ? compact({ ...first, raw: undefined, stored: { size } })
    : { ...first, raw: joinBase64(chunks, size) };
}

/** The parts of each artifact in an update. */
export function artifactPartsIn(update: Update): Part[][] {
  if (update.kind === 'artifact') return [update.artifact.parts];
  return update.kind === 'snapshot' ? update.artifacts.map(({ parts }) => parts) : [];
}

/** All the parts in an update: those of its artifacts and of its messages. */
export function partsIn(update: Update): Part[] {
  if (update.kind === 'artifact') return update.artifact.parts;
  if (update.kind === 'message') return update.message.parts;
  const said = update.status.message?.parts ?? [];
  if (update.kind === 'status') return said;
  return [...update.artifacts, ...update.history, { parts: said }].flatMap(({ parts }) => parts);
}
