import type { Part } from '../../protocol/model.js';
import { clip } from '../format.js';

const KEEP_MS = 60_000;

/** Saves content as a file. Its type is never the agent's, so that no browser would render it in our origin. */
export function download(content: BlobPart, filename: string): void {
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
}

export function decodeBase64(base64: string): Uint8Array<ArrayBuffer> {
  const binary = atob(base64.replaceAll('-', '+').replaceAll('_', '/'));
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index += 1) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

const EXTENSIONS: Record<string, string> = {
  plain: 'txt',
  markdown: 'md',
  'x-markdown': 'md',
  jpeg: 'jpg',
  javascript: 'js',
  'x-python': 'py',
  'svg+xml': 'svg',
  mpeg: 'mp3',
  'octet-stream': 'bin',
};

/** The part's own name, or else `name` with the extension of its media type. */
export function fileName({ filename, mediaType = '' }: Part, name: string, usual: string): string {
  if (filename) return clip(filename, 200);
  const subtype = /^[\w.-]+\/([^;\s]+)/.exec(mediaType.toLowerCase())?.[1] ?? '';
  const extension = Object.hasOwn(EXTENSIONS, subtype)
    ? EXTENSIONS[subtype]
    : /(?:^|\+)([a-z\d]{2,5})$/.exec(subtype)?.[1];
  const end = `.${extension ?? usual}`;
  return name.toLowerCase().endsWith(end) ? name : name + end;
}
