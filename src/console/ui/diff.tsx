import { diffWordsWithSpace } from 'diff';
import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { groupChunks, joinChunks, sizeOf } from '../../protocol/files.js';
import type { Part } from '../../protocol/model.js';
import { bytes, plural } from '../format.js';
import { isFile } from './files.js';
import { joinTexts } from './parts.js';
import { Empty } from './states.js';

/** Comparing two texts that have little in common takes long, and shows nothing useful. */
const MAX_EDITS = 4000;
const MAX_CHARACTERS = 250_000;
/** How much of an unchanged stretch stays in sight beside a change. */
const CONTEXT = 160;

/** `contents` gathers, for each name and size, the different contents that have them. */
function describeFile(chunks: Part[], contents: Map<string, string[]>): string {
  const file = joinChunks(chunks);
  const { url, raw, stored, filename = 'file' } = file;
  const label = url !== undefined && !stored ? url : `${filename}, ${bytes(sizeOf(file))}`;
  const content = raw ?? chunks.map((chunk) => chunk.stored?.sha256 ?? chunk.raw).join();
  const known = contents.get(label) ?? [];
  if (!known.includes(content)) contents.set(label, [...known, content]);
  const place = contents.get(label)?.indexOf(content) ?? 0;
  return `[${label}${place === 0 ? '' : `, other content${place > 1 ? ` ${place}` : ''}`}]`;
}

function asText(parts: Part[], contents: Map<string, string[]>): string {
  const others = joinTexts(parts.filter((part) => !isFile(part))).map(
    ({ text, data }) => text ?? JSON.stringify(data ?? null).replaceAll(',"', ', "'),
  );
  return [...groupChunks(parts).map((chunks) => describeFile(chunks, contents)), ...others].join('\n');
}

function Unchanged({ text, isFirst, isLast }: { text: string; isFirst: boolean; isLast: boolean }): VNode {
  const [isOpen, setOpen] = useState(false);
  const from = isFirst ? 0 : text.slice(0, CONTEXT).search(/\S*$/);
  const to = isLast ? text.length : text.length - CONTEXT + text.slice(-CONTEXT).search(/\s|$/);
  if (isOpen || to - from < 2 * CONTEXT) return <>{text}</>;
  return (
    <>
      {text.slice(0, from).trimEnd()}
      <button class="folded" onClick={() => setOpen(true)}>
        Show {plural(text.slice(from, to).trim().split(/\s+/).length, 'unchanged word')}
      </button>
      {text.slice(to).trimStart()}
    </>
  );
}

export function Diff({ before, after }: { before: Part[]; after: Part[] }): VNode {
  const changes = useMemo(() => {
    const contents = new Map<string, string[]>();
    const [old, next] = [asText(before, contents), asText(after, contents)];
    return old.length + next.length > 2 * MAX_CHARACTERS
      ? undefined
      : diffWordsWithSpace(old, next, { maxEditLength: MAX_EDITS });
  }, [before, after]);
  if (!changes) return <Empty title="These versions are too long, or differ too much, to compare" />;
  if (changes.every(({ added, removed }) => !added && !removed)) {
    // What is behind a link that has no copy is not known.
    const hasLinks = after.some(({ url, stored }) => url !== undefined && !stored);
    return <Empty title={hasLinks ? 'They have the same text and links' : 'They are the same'} />;
  }
  return (
    <p class="text diff" dir="auto">
      {changes.map(({ added, removed, value }, index) => {
        if (added || removed) return added ? <ins>{value}</ins> : <del>{value}</del>;
        return <Unchanged text={value} isFirst={index === 0} isLast={index === changes.length - 1} />;
      })}
    </p>
  );
}
