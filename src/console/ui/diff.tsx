import { diffWordsWithSpace } from 'diff';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { sizeOf } from '../../protocol/files.js';
import type { Part } from '../../protocol/model.js';
import { bytes } from '../format.js';
import { joinTexts } from './parts.js';
import { Empty } from './states.js';

/** Comparing two texts that have little in common takes long, and shows nothing useful. */
const MAX_EDITS = 4000;
const MAX_CHARACTERS = 250_000;

function asText(parts: Part[]): string {
  const describe = ({ text, data, url, raw, stored, filename = 'file' }: Part): string =>
    text ??
    url ??
    (data === undefined
      ? `[${filename}, ${bytes(sizeOf({ raw, stored }))}]`
      : JSON.stringify(data).replaceAll(',"', ', "'));
  return joinTexts(parts).map(describe).join('\n');
}

export function Diff({ before, after }: { before: Part[]; after: Part[] }): VNode {
  const changes = useMemo(() => {
    const [old, next] = [asText(before), asText(after)];
    return old.length + next.length > 2 * MAX_CHARACTERS
      ? undefined
      : diffWordsWithSpace(old, next, { maxEditLength: MAX_EDITS });
  }, [before, after]);
  if (!changes) return <Empty title="These versions are too long, or differ too much, to compare" />;
  if (changes.every(({ added, removed }) => !added && !removed))
    return <Empty title="Their text is the same" />;
  return (
    <p class="text diff" dir="auto">
      {changes.map(({ added, removed, value }) =>
        added ? <ins>{value}</ins> : removed ? <del>{value}</del> : value,
      )}
    </p>
  );
}
