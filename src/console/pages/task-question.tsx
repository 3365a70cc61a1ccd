import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { isWaiting } from '../../protocol/model.js';
import type { SentRequest } from '../../tasks/records.js';
import { can, seesLists } from '../data/caller.js';
import { useDraft, type Content, type Draft } from '../data/draft.js';
import { readQuestion } from '../data/question.js';
import { taskPath, type TaskStory } from '../data/task-story.js';
import { excerpt } from '../format.js';
import { Card } from '../ui/layout.js';
import { Ago } from '../ui/marks.js';
import { Parts } from '../ui/parts.js';
import { AnswerForm } from './answer-form.js';
import { QuestionContent } from './question-content.js';
import { NextQuestion } from './questions.js';

/** The question that the task stands at, whether or not it has an answer. */
function questionIn({ task, events }: TaskStory): string | undefined {
  if (task.endedAt || !isWaiting(task.state)) return undefined;
  return task.openQuestion ?? events.items.findLast(({ type }) => type === `task.${task.state}`)?.id;
}

/** The last answer to a question that may have reached the agent. */
function answerTo({ requests }: TaskStory, question: string | undefined): SentRequest | undefined {
  return requests.findLast(
    ({ inReplyTo, status }) => inReplyTo !== undefined && inReplyTo === question && status !== 'failed',
  );
}

function Overtaken({ draft, answer }: { draft: Draft; answer?: SentRequest }): VNode {
  return (
    <Card title="Your answer was not sent" class="question">
      <div class="padded stack" role="alert">
        <p>
          {answer
            ? `The question got another answer first${excerpt(answer) ? `: “${excerpt(answer)}”` : '.'}`
            : 'The task has moved on from that question.'}
        </p>
        <Parts parts={[{ text: draft.text }]} name="answer" />
        <div class="buttons">
          <button onClick={draft.clear}>Discard it</button>
        </div>
      </div>
    </Card>
  );
}

function Answered({ story: { task }, query, text }: QuestionProps & { text: string }): VNode {
  return (
    <div class="notice good" role="status">
      <span>{text}</span>
      {seesLists() && <NextQuestion after={task} query={query} />}
    </div>
  );
}

/** One click decides, so a decision must not slip under the pointer in the place of another question. */
function Replaced({ onSeen }: { onSeen: () => void }): VNode {
  return (
    <div class="notice warn" role="alert">
      <span>The question has changed since you opened it.</span>
      <button onClick={onSeen}>Decide on this one</button>
    </div>
  );
}

interface QuestionProps {
  story: TaskStory;
  query: URLSearchParams;
}

export function Question({ story, query }: QuestionProps): VNode | null {
  const { task, canCall } = story;
  const draft = useDraft();
  /** An answer that was typed for one question must not go to the next. */
  const typedFor = useRef<string>(undefined);
  const asked = useMemo(() => readQuestion(task), [task]);

  const question = questionIn(story);
  const [seen, see] = useState(question);
  const standing = answerTo(story, question);
  const isInDoubt = standing?.status === 'unknown';
  const sent = draft.sent?.inReplyTo === question ? draft.sent : undefined;
  // The record shows a question as open until a worker has applied its answer. A bare message from the agent leaves it open.
  const isAnswered = [sent, standing].some((each) => each && each.status !== 'unknown' && !each.message);
  const isOpen = question !== undefined && !isAnswered && (task.openQuestion !== undefined || isInDoubt);
  if (draft.text === '') typedFor.current = question;
  const answer = answerTo(story, typedFor.current);
  const isOurs = answer?.messageId === draft.messageId;
  // The answer arrived, even if the response that said so did not.
  const hasArrived = isOurs && answer.status === 'answered';
  useEffect(() => {
    if (hasArrived) draft.clear();
  }, [hasArrived]);
  const isReplaced = seen !== undefined && seen !== question && draft.sent?.inReplyTo !== seen;
  useEffect(() => {
    if (!isReplaced || !asked.isDecision) see(question);
  }, [question, isReplaced]);

  if (draft.text !== '' && !isOurs && (typedFor.current !== question || !isOpen))
    return <Overtaken draft={draft} answer={answer} />;
  if (!isOpen && !(isOurs && answer.status === 'pending')) {
    if (draft.sent) return <Answered story={story} query={query} text="Your answer was sent." />;
    if (!standing) return null;
    const text = `The question has been answered${excerpt(standing) ? `: “${excerpt(standing)}”` : '.'}`;
    return <Answered story={story} query={query} text={text} />;
  }

  const reply = (content: Content, force: boolean): Promise<unknown> =>
    draft.post(`${taskPath(task)}/reply`, { inReplyTo: typedFor.current, force }, content);
  const way = (): VNode => {
    if (!canCall) return <p class="muted">The agent has no URL, so the inbox cannot send it an answer.</p>;
    if (!can('reply')) return <p class="muted">Your key cannot answer questions.</p>;
    if (isReplaced && asked.isDecision) return <Replaced onSeen={() => see(question)} />;
    return (
      <AnswerForm
        key={typedFor.current}
        question={asked}
        draft={draft}
        isInDoubt={isInDoubt || draft.isInDoubt}
        reply={reply}
      />
    );
  };
  const title = asked.isDecision ? 'The agent needs a decision' : 'The agent asks';
  return (
    <Card
      title={task.state === 'auth-required' ? 'The agent needs authorization' : title}
      note={task.waitingSince && <Ago at={task.waitingSince} />}
      class="question"
    >
      <div class="padded stack">
        <QuestionContent question={asked} />
        {sent?.message && <Parts parts={sent.message.parts} name="message" />}
        {way()}
      </div>
    </Card>
  );
}
