// Google ADK streams a draft in pieces, and then sends the whole text. While an agent runs several tasks, the pieces
// and the whole text land in separate artifacts. Its updates mark the pieces as partial, but its GetTask does not.
import type { Artifact } from '../model.js';
import { isInternal } from './marks.js';

export interface MarkedArtifact extends Artifact {
  /** What its updates said. Undefined if only a fetch has shown it. */
  partial?: boolean;
}

interface Text {
  artifactId: string;
  text: string;
  partial?: boolean;
  /** It has no name and holds only text, as a piece of a draft does. */
  isPlain: boolean;
}

function toText({ artifactId, name, parts, partial }: MarkedArtifact): Text {
  const shown = parts.filter((part) => !isInternal(part));
  const isPlain = name === undefined && shown.every(({ text }) => text !== undefined);
  return { artifactId, text: shown.map(({ text = '' }) => text).join(''), partial, isPlain };
}

/** The index of the first of the pieces that come right before `texts[whole]` and spell its beginning. */
function startOfDraft(texts: Text[], whole: number): number {
  const { text } = texts[whole] as Text;
  let start = whole;
  let spelled = '';
  for (let index = whole - 1; index >= 0 && spelled.length < text.length; index -= 1) {
    const piece = texts[index] as Text;
    if (!piece.isPlain || piece.partial === false) break;
    spelled = piece.text + spelled;
    if (text.startsWith(spelled)) start = index;
  }
  return start;
}

/** The ids of an ADK task's artifacts that a later artifact replaces. A draft with nothing after it is the answer. */
export function findDrafts(artifacts: MarkedArtifact[]): string[] {
  const texts = artifacts.map(toText).filter(({ text }) => text !== '');
  const drafts: string[] = [];
  let draftsFrom = texts.length;
  let isWholeAhead = false;
  for (let index = texts.length - 1; index >= 0; index -= 1) {
    const { artifactId, partial } = texts[index] as Text;
    if (index >= draftsFrom || (partial && isWholeAhead)) {
      drafts.push(artifactId);
    } else if (!partial) {
      isWholeAhead = true;
      draftsFrom = startOfDraft(texts, index);
    }
  }
  return drafts.reverse();
}
