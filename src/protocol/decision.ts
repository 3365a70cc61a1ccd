import { InboxError } from '../support/errors.js';

/** Matches text that is made of these phrases alone, so that "yes, but not today" is no yes. */
function onlyOf(phrases: string): RegExp {
  return new RegExp(`^(please )?(${phrases})( (${phrases}))*( (please|thanks|thank you))?$`);
}

const YES = onlyOf(
  'y|yes|true|ok|okay|sure|approved?|confirm|confirmed|accept|accepted|allow|proceed|go ahead',
);
const NO = onlyOf('n|no|false|reject|rejected|deny|denied|declined?');
const MAX_LENGTH = 100;

export const unclearAnswer = (reason: string): InboxError =>
  new InboxError('unclear_answer', `${reason}. Nothing was sent.`);

/** True for a plain yes and false for a plain no. Throws `unclear_answer` for any other text. */
export function readDecision(text: string): boolean {
  const words = text
    .toLowerCase()
    .replace(/[\s,.!]+/g, ' ')
    .trim();
  if (words.length <= MAX_LENGTH && (YES.test(words) || NO.test(words))) return YES.test(words);
  throw unclearAnswer(
    'The agent wants yes or no, and this answer is not plainly either. Say "yes" or "no", or give approve',
  );
}

/** The text that `readDecision` reads as this decision, and that an agent which asked in words understands. */
export const decisionText = (approved: boolean): string => (approved ? 'Yes' : 'No');
