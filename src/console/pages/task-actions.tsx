import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { isWaiting } from '../../protocol/model.js';
import type { RequestRecord, TaskRecord } from '../../tasks/records.js';
import { send } from '../data/api.js';
import type { Action } from '../data/hooks.js';
import { taskPath, type TaskStory } from '../data/task-story.js';
import { Field, DialogButton, Form } from '../ui/forms.js';
import { Card } from '../ui/layout.js';
import { Parts } from '../ui/parts.js';
import { MessageButton } from './message-button.js';

export function TaskActions({ task, sync }: { task: TaskRecord; sync: Action }): VNode {
  const [hasSynced, setSynced] = useState(false);
  const syncNow = async (): Promise<void> => {
    await send('POST', `${taskPath(task)}/sync`);
    setSynced(true);
    setTimeout(() => setSynced(false), 2000);
  };
  return (
    <>
      <button
        title="Fetch the task from its agent now"
        aria-live="polite"
        aria-busy={sync.isBusy}
        onClick={() => sync.run(syncNow)}
      >
        {hasSynced ? 'Synced' : 'Sync'}
      </button>
      <MessageButton
        label="Refine"
        title="Refine this task"
        hint="Starts a new task that builds on this one, in the same conversation."
        url={`${taskPath(task)}/refine`}
      />
      {!task.endedAt && (
        <DialogButton
          label="Cancel task"
          title="Cancel this task?"
          submit="Cancel the task"
          isDangerous
          onSubmit={() => send('POST', `${taskPath(task)}/cancel`)}
        >
          <p>The inbox asks {task.agent} to stop. A canceled task cannot go on.</p>
        </DialogButton>
      )}
    </>
  );
}

function Answer({ task }: { task: TaskRecord }): VNode {
  const [response, setResponse] = useState<RequestRecord['message']>();
  const reply = async (text: string | undefined): Promise<void> => {
    const body = { text, inReplyTo: task.openQuestion };
    setResponse((await send<RequestRecord>('POST', `${taskPath(task)}/reply`, body)).message);
  };
  return (
    <Form submit="Send answer" onSubmit={({ text }) => reply(text)}>
      {response && <Parts parts={response.parts} name="message" />}
      <Field label="Your answer">
        <textarea name="text" rows={2} required />
      </Field>
    </Form>
  );
}

export function Question({ story: { task, canCall } }: { story: TaskStory }): VNode | null {
  if (!task.openQuestion || !isWaiting(task.state)) return null;
  const title = task.state === 'auth-required' ? 'The agent needs authorization' : 'The agent asks';
  return (
    <Card title={title} class="question">
      <div class="padded stack">
        <Parts parts={task.status.message?.parts ?? []} name="question" />
        {canCall ? (
          // An answer that was typed for one question must not go to the next.
          <Answer key={task.openQuestion} task={task} />
        ) : (
          <p class="muted">The agent has no URL, so the inbox cannot send it an answer.</p>
        )}
      </div>
    </Card>
  );
}
