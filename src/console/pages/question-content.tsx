// A question in full. It is an agent's, so it is only ever drawn as text and as checked links.
import type { VNode } from 'preact';
import { isObject } from '../../support/objects.js';
import type { Question } from '../data/question.js';
import { clip } from '../format.js';
import { Fold, Some } from '../ui/layout.js';
import { Linked, SafeLink } from '../ui/markdown.js';
import { Json, Parts } from '../ui/parts.js';

/** A value up to this length needs no buttons to copy and save it, which the keyboard would have to pass. */
const SHORT_LENGTH = 500;

function Value({ value }: { value: unknown }): VNode {
  if (typeof value === 'object' && value !== null) return <Json value={value} name="question" isInFull />;
  const text = String(value);
  if (text.length > SHORT_LENGTH) return <Parts parts={[{ text }]} name="question" isInFull />;
  return (
    <p class="text" dir="auto">
      <Linked text={text} />
    </p>
  );
}

/** Field by field, so that a text of many lines reads as lines. */
function Data({ value }: { value: unknown }): VNode {
  if (!isObject(value)) return <Value value={value} />;
  return (
    <dl class="arguments">
      <Some of={Object.entries(value)} step={200}>
        {([name, each]) => (
          <div key={name}>
            <dt>
              <bdi>{clip(name, 200)}</bdi>
            </dt>
            <dd>
              <Value value={each} />
            </dd>
          </div>
        )}
      </Some>
    </dl>
  );
}

export function QuestionContent({ question }: { question: Question }): VNode {
  const { wording, calls, data, details, files, links } = question;
  return (
    <>
      {wording && (
        <div class="wording">
          <Parts parts={[{ text: wording }]} name="question" isInFull />
        </div>
      )}
      {links.map((url) => (
        <p key={url}>
          <SafeLink url={url}>{clip(url, 300)}</SafeLink>
        </p>
      ))}
      <Some of={calls} step={50}>
        {({ tool, args }) => (
          <div class="call">
            <p class="muted">
              It would run <code>{clip(tool, 200)}</code>
            </p>
            {args !== undefined && <Data value={args} />}
          </div>
        )}
      </Some>
      {files.length > 0 && <Parts parts={files} name="question" />}
      <Some of={details} step={10}>
        {(value) => (
          <div class="call">
            <Data value={value} />
          </div>
        )}
      </Some>
      {data.length > 0 && (
        <Fold title="The question as it came">
          {() => <Value value={data.length > 1 ? data : data[0]} />}
        </Fold>
      )}
    </>
  );
}
