// Everything here is an agent's, and so untrusted: it is only ever drawn as text, and only so much of it.
import type { ComponentChildren, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { groupChunks } from '../../protocol/files.js';
import { isInternal } from '../../protocol/vendors/marks.js';
import type { Part } from '../../protocol/model.js';
import { clip, count } from '../format.js';
import { download, fileName } from './download.js';
import { File, isFile } from './files.js';
import { Fold, Some } from './layout.js';
import { Linked, Markdown } from './markdown.js';
import { CopyButton } from './marks.js';

const MAX_CHARACTERS = 10_000;
/** Of a result. Any prose that a model writes at once is shorter, and this much cannot freeze the page. */
const RESULT_CHARACTERS = 250_000;
const MAX_JSON_VALUES = 500;
const MAX_UNFOLDED_VALUES = 8;
const FULL_JSON_VALUES = 20_000;

interface Limits {
  /** The name of a download that has none of its own, without an extension. */
  name: string;
  maxCharacters?: number;
  /** Text is shown at length, and as Markdown unless its media type is another. */
  isResult?: boolean;
  /** Someone decides by it, so it is shown at length too, and its addresses are links. */
  isInFull?: boolean;
}

/** Streamed text comes in many parts, and reads as one, even if other parts come in between. */
export function joinTexts(parts: Part[], between = ''): Part[] {
  const joined: Part[] = [];
  const texts = new Map<string, Part>();
  let mediaType: string | undefined;
  for (const part of parts) {
    if (part.text === undefined) {
      joined.push(part);
      continue;
    }
    // Often only the first chunk names its type.
    mediaType = part.mediaType ?? mediaType;
    const key = JSON.stringify([part.filename, mediaType ?? 'text/plain', isInternal(part)]);
    const first = texts.get(key);
    if (first) first.text += between + part.text;
    else joined.push(texts.set(key, { ...part, mediaType }).get(key) as Part);
  }
  return joined;
}

/** Indents only the start of a value: indenting all of a deep one could take gigabytes. */
function previewJson(value: unknown, maxValues: number): { text: string; isWhole: boolean } {
  let left = maxValues;
  let isWhole = true;
  const startOf = (each: unknown): unknown => {
    if (typeof each !== 'object' || each === null) return each;
    const keys = Array.isArray(each) ? each.keys() : Object.keys(each);
    const kept: [string | number, unknown][] = [];
    for (const key of keys) {
      if ((left -= 1) < 0) {
        isWhole = false;
        break;
      }
      kept.push([key, startOf((each as Record<string, unknown>)[key])]);
    }
    return Array.isArray(each) ? kept.map(([, item]) => item) : Object.fromEntries(kept);
  };
  return { text: JSON.stringify(startOf(value), null, 2), isWhole };
}

interface ToolsProps {
  whole: () => string;
  filename: string;
  children?: ComponentChildren;
}

/** Copy and Save always take all of it, however much is shown. */
function Tools({ whole, filename, children }: ToolsProps): VNode {
  return (
    <div class="tools">
      {children}
      <CopyButton text={whole} isQuiet />
      <button class="quiet" title={filename} onClick={() => download(whole(), filename)}>
        Save
      </button>
    </div>
  );
}

function Text({
  part,
  name,
  isResult,
  isInFull,
  maxCharacters = isResult || isInFull ? RESULT_CHARACTERS : MAX_CHARACTERS,
}: { part: Part } & Limits): VNode {
  const { text = '', mediaType = 'text/plain' } = part;
  const [[steps, isPlain], setView] = useState([1, false]);
  const limit = steps * maxCharacters;
  const isProse = /^text\/(plain|(x-)?markdown)/i.test(mediaType);
  const shown = clip(text, limit);
  return (
    <div class="piece" tabIndex={-1}>
      <Tools whole={() => text} filename={fileName(part, name, 'txt')}>
        {isResult && isProse && (
          <button class="quiet" aria-pressed={isPlain} onClick={() => setView([steps, !isPlain])}>
            Plain text
          </button>
        )}
      </Tools>
      {isResult && isProse && !isPlain ? (
        <Markdown text={shown} />
      ) : (
        <p class={isProse ? 'text' : 'text code'} dir="auto">
          {isInFull ? <Linked text={shown} /> : shown}
        </p>
      )}
      {text.length > limit && (
        <p class="rest">
          The first {count(limit)} of {count(text.length)} characters.
          <button onClick={() => setView([steps * 2, isPlain])}>Show more</button>
        </p>
      )}
    </div>
  );
}

export function Json({
  value,
  name,
  part = {},
  isInFull,
  maxCharacters = isInFull ? RESULT_CHARACTERS : MAX_CHARACTERS,
}: { value: unknown; part?: Part } & Limits): VNode {
  const { text, isWhole } = useMemo(
    () => previewJson(value, isInFull ? FULL_JSON_VALUES : MAX_JSON_VALUES),
    [value],
  );
  return (
    <div class="piece" tabIndex={-1}>
      <Tools
        whole={() => (isWhole ? text : JSON.stringify(value))}
        filename={fileName({ filename: part.filename }, name, 'json')}
      />
      <pre tabIndex={0}>{clip(text, maxCharacters)}</pre>
      {(!isWhole || text.length > maxCharacters) && <p class="rest">Only the start is shown.</p>}
    </div>
  );
}

interface PartsProps extends Limits {
  parts: Part[];
  step?: number;
  /** They are an artifact's, so their texts join with nothing between. A message's each get a line. */
  areChunks?: boolean;
  /** Their files are listed elsewhere. */
  withoutFiles?: boolean;
  /** They stand beside the page's main matter, so long data is folded. */
  isAside?: boolean;
}

export function Parts({ parts, step = 10, areChunks, withoutFiles, isAside, ...limits }: PartsProps): VNode {
  const [joined, files] = useMemo(() => {
    // A file that came in chunks reads as one, in the place of its first.
    const groups = areChunks ? groupChunks(parts) : parts.flatMap((part) => groupChunks([part]));
    const byFirst = new Map(withoutFiles ? [] : groups.map((chunks) => [chunks[0], chunks]));
    const kept = parts.filter((part) => !isFile(part) || byFirst.has(part));
    return [joinTexts(kept, areChunks ? '' : '\n'), byFirst];
  }, [parts, areChunks, withoutFiles]);
  const draw = (part: Part): VNode => {
    if (part.text !== undefined) return <Text part={part} {...limits} />;
    if (isFile(part))
      return <File file={{ chunks: files.get(part) ?? [part], name: fileName(part, limits.name, 'bin') }} />;
    const json = (): VNode => <Json value={part.data ?? null} part={part} {...limits} />;
    const isLong = isAside && !previewJson(part.data, MAX_UNFOLDED_VALUES).isWhole;
    return isLong ? <Fold title="Data">{json}</Fold> : json();
  };
  return (
    <div class={limits.isResult ? 'parts result' : 'parts'}>
      <Some of={joined} step={step}>
        {(part) =>
          limits.isResult && isInternal(part) ? (
            <Fold title="The model’s own working">{() => draw(part)}</Fold>
          ) : (
            draw(part)
          )
        }
      </Some>
    </div>
  );
}
