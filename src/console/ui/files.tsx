import { downloadZip } from 'client-zip';
import { createContext, type VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { numbered } from '../../files/names.js';
import { hasBytes, sizeOf } from '../../protocol/files.js';
import type { Part } from '../../protocol/model.js';
import { call } from '../data/api.js';
import { useAction } from '../data/hooks.js';
import { bytes, clip, plural, sum } from '../format.js';
import { decodeBase64, download } from './download.js';
import { Some } from './layout.js';
import { SafeLink } from './markdown.js';
import { Problem } from './states.js';

/** The API's path of the task whose content is being drawn. Its stored files are read from there. */
export const FileOwner = createContext<string | undefined>(undefined);

export interface ShownFile {
  chunks: Part[];
  name: string;
  /** Its place in the task's result, by which one call gives all its chunks. */
  place?: number;
}

export const isFile = (part: Part): boolean => hasBytes(part) || part.url !== undefined;

const sizeOfFile = ({ chunks }: ShownFile): number => sum(chunks.map(sizeOf));

/** A link that the inbox has not copied has no bytes here. */
const canSave = ({ chunks: [first] }: ShownFile): boolean => (first?.raw ?? first?.stored) !== undefined;

async function readFile(file: ShownFile, owner: string | undefined): Promise<Blob> {
  const read = async (which: string | number | undefined): Promise<Blob> =>
    (await call(`${owner}/files/${which}?partial=true`)).blob().catch(() => {
      throw new Error(`${file.name} broke off, and was not saved.`);
    });
  const { chunks, place } = file;
  const pieces: BlobPart[] = [];
  if (place !== undefined && chunks.length > 1 && chunks.some(({ stored }) => stored))
    pieces.push(await read(place));
  else
    for (const { raw = '', stored } of chunks)
      pieces.push(stored ? await read(stored.sha256) : decodeBase64(raw));
  const blob = new Blob(pieces);
  if (blob.size !== sizeOfFile(file)) throw new Error(`${file.name} has just changed. Try again.`);
  return blob;
}

export function File({ file }: { file: ShownFile }): VNode {
  const {
    name,
    chunks: [{ mediaType = '', url, filename } = {}],
  } = file;
  const owner = useContext(FileOwner);
  const { run, isBusy, error } = useAction();
  const save = async (): Promise<void> => download(await readFile(file, owner), name);
  return (
    <>
      <div class="file">
        <div>
          {(filename || canSave(file)) && <bdi>{name}</bdi>}
          {url !== undefined && <SafeLink url={url}>{clip(url, 300)}</SafeLink>}
          {canSave(file) && (
            <small>{[clip(mediaType, 100), bytes(sizeOfFile(file))].filter(Boolean).join(' · ')}</small>
          )}
        </div>
        {canSave(file) && (
          <button aria-label={`Download ${name}`} aria-busy={isBusy} onClick={() => run(save)}>
            Download
          </button>
        )}
      </div>
      <Problem error={error} />
    </>
  );
}

/** Names that stay in the folder in which the archive is unpacked, and of which none replaces another. */
function namesInZip(files: ShownFile[]): string[] {
  const taken = new Set<string>();
  return files.map((file) => {
    const name = file.name.replace(/[\p{C}/\\:*?"<>|]/gu, '_').replace(/^[\s.]+/, '') || 'file';
    let count = 1;
    while (taken.has(numbered(name, count).toLowerCase())) count += 1;
    taken.add(numbered(name, count).toLowerCase());
    return numbered(name, count);
  });
}

export function FileList({ files, zipName }: { files: ShownFile[]; zipName: string }): VNode {
  const owner = useContext(FileOwner);
  const { run, isBusy, error } = useAction();
  const saved = files.filter(canSave);
  const saveAll = async (): Promise<void> => {
    const names = namesInZip(saved);
    const entries = [];
    for (const [index, file] of saved.entries())
      entries.push({ name: names[index], input: await readFile(file, owner) });
    download(await downloadZip(entries).blob(), zipName);
  };
  const links = files.length - saved.length;
  const notes = [
    saved.length > 0 && `${plural(saved.length, 'file')}, ${bytes(sum(saved.map(sizeOfFile)))}`,
    links > 0 && `${plural(links, 'link')} that the inbox has not copied`,
  ];
  return (
    <article class="artifact">
      <div class="rest">
        {notes.filter(Boolean).join(' · ')}
        {saved.length > 1 && (
          <button aria-busy={isBusy} onClick={() => run(saveAll)}>
            Save all
          </button>
        )}
      </div>
      <Problem error={error} />
      <Some of={files} step={10}>
        {(file) => <File key={file.place} file={file} />}
      </Some>
    </article>
  );
}
