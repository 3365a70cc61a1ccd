import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { isWaiting } from '../../protocol/model.js';
import type { SentRequest } from '../../tasks/records.js';
import { useDraft, type Draft } from '../data/draft.js';
import { taskPath, type TaskStory } from '../data/task-story.js';
import { excerpt } from '../format.js';
import { DraftFields, Form, type Fields } from '../ui/forms.js';
import { Card } from '../ui/layout.js';
import { Parts } from '../ui/parts.js';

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
            ? `The question got another answer first: “${excerpt(answer)}”`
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

export function Question({ story }: { story: TaskStory }): VNode | null {
  const { task, canCall } = story;
  const draft = useDraft();
  /** An answer that was typed for one question must not go to the next. */
  const typedFor = useRef<string>(undefined);

  const question = questionIn(story);
  const isInDoubt = answerTo(story, question)?.status === 'unknown';
  const sent = draft.sent?.inReplyTo === question ? draft.sent : undefined;
  // The page may not show our answer yet. An agent that answers with a bare message leaves its question open.
  const isAnswered = sent !== undefined && !sent.message;
  const isOpen = question !== undefined && !isAnswered && (task.openQuestion !== undefined || isInDoubt);
  if (draft.text === '') typedFor.current = question;
  const answer = answerTo(story, typedFor.current);
  const isOurs = answer?.messageId === draft.messageId;
  // The answer arrived, even if the response that said so did not.
  const hasArrived = isOurs && answer.status === 'answered';
  useEffect(() => {
    if (hasArrived) draft.clear();
  }, [hasArrived]);

  if (draft.text !== '' && !isOurs && (typedFor.current !== question || !isOpen))
    return <Overtaken draft={draft} answer={answer} />;
  if (!isOpen && !(isOurs && answer.status === 'pending')) return null;

  const reply = ({ force }: Fields): Promise<unknown> =>
    draft.post(`${taskPath(task)}/reply`, { inReplyTo: typedFor.current, force: force !== undefined });
  return (
    <Card
      title={task.state === 'auth-required' ? 'The agent needs authorization' : 'The agent asks'}
      class="question"
    >
      <div class="padded stack">
        <Parts parts={task.status.message?.parts ?? []} name="question" />
        {canCall ? (
          <Form key={typedFor.current} submit="Send answer" onSubmit={reply}>
            {sent?.message && <Parts parts={sent.message.parts} name="message" />}
            <DraftFields draft={draft} label="Your answer" isInDoubt={isInDoubt || draft.isInDoubt} />
          </Form>
        ) : (
          <p class="muted">The agent has no URL, so the inbox cannot send it an answer.</p>
        )}
      </div>
    </Card>
  );
}
