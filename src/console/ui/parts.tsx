// Everything here is an agent's, and so untrusted: it is only ever drawn as text, and only so much of it.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Part } from '../../protocol/model.js';
import { bytes, clip, count } from '../format.js';
import { decodeBase64, decodedSize, download } from './download.js';
import { Some } from './layout.js';

const MAX_CHARACTERS = 10_000;
const MAX_JSON_VALUES = 500;

interface Limits {
  /** The name of a download that has none of its own, without an extension. */
  name: string;
  maxCharacters?: number;
}

/** Streamed text comes in many parts, and reads as one. */
function joinTexts(parts: Part[]): Part[] {
  const joined: Part[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if (part.text !== undefined && last?.text !== undefined && last.filename === part.filename)
      last.text += part.text;
    else joined.push({ ...part });
  }
  return joined;
}

/** Indents only the start of a value: indenting all of a deep one could take gigabytes. */
function previewJson(value: unknown): { text: string; isWhole: boolean } {
  let left = MAX_JSON_VALUES;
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

function Rest({ children, onDownload }: { children: string; onDownload: () => void }): VNode {
  return (
    <p class="rest">
      {children} <button onClick={onDownload}>Download all</button>
    </p>
  );
}

function Text({ part, name, maxCharacters = MAX_CHARACTERS }: { part: Part } & Limits): VNode {
  const { text = '', filename = `${name}.txt` } = part;
  return (
    <>
      <p class="text" dir="auto">
        {clip(text, maxCharacters)}
      </p>
      {text.length > maxCharacters && (
        <Rest onDownload={() => download(text, filename)}>
          {`The first ${count(maxCharacters)} of ${count(text.length)} characters.`}
        </Rest>
      )}
    </>
  );
}

export function Json({ value, name, maxCharacters = MAX_CHARACTERS }: { value: unknown } & Limits): VNode {
  const { text, isWhole } = useMemo(() => previewJson(value), [value]);
  return (
    <>
      <pre>{clip(text, maxCharacters)}</pre>
      {(!isWhole || text.length > maxCharacters) && (
        <Rest onDownload={() => download(JSON.stringify(value), `${name}.json`)}>
          Only the start is shown.
        </Rest>
      )}
    </>
  );
}

function File({ part: { raw = '', filename, mediaType }, name }: { part: Part } & Limits): VNode {
  const shownName = clip(filename || name, 200);
  return (
    <div class="file">
      <div>
        <bdi>{shownName}</bdi>
        <small>{[clip(mediaType ?? '', 100), bytes(decodedSize(raw))].filter(Boolean).join(' · ')}</small>
      </div>
      <button aria-label={`Download ${shownName}`} onClick={() => download(decodeBase64(raw), shownName)}>
        Download
      </button>
    </div>
  );
}

/** A link to our own origin could only mislead, or open an agent's content in it. */
function isLinkable(url: string): boolean {
  return /^https?:\/\//i.test(url) && URL.canParse(url) && new URL(url).origin !== location.origin;
}

function Address({ part: { url = '', filename } }: { part: Part }): VNode {
  const shown = clip(url, 300);
  return (
    <div class="file">
      <div>
        {filename && <bdi>{clip(filename, 200)}</bdi>}
        {isLinkable(url) ? (
          <a href={url} target="_blank" rel="noopener noreferrer">
            {shown}
          </a>
        ) : (
          <code>{shown}</code>
        )}
      </div>
    </div>
  );
}

export function Parts({ parts, step = 10, ...limits }: { parts: Part[]; step?: number } & Limits): VNode {
  const joined = useMemo(() => joinTexts(parts), [parts]);
  return (
    <div class="parts">
      <Some of={joined} step={step}>
        {(part) => {
          if (part.text !== undefined) return <Text part={part} {...limits} />;
          if (part.raw !== undefined) return <File part={part} {...limits} />;
          if (part.url !== undefined) return <Address part={part} />;
          return <Json value={part.data ?? null} {...limits} />;
        }}
      </Some>
    </div>
  );
}
