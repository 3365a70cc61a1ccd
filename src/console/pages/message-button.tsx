import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Message } from '../../protocol/model.js';
import type { RequestRecord } from '../../tasks/records.js';
import { send } from '../data/api.js';
import { navigate, pageUrl } from '../router.js';
import { Dialog, DialogButton, Field, type Fields } from '../ui/forms.js';
import { Parts } from '../ui/parts.js';

interface MessageButtonProps {
  label: string;
  title: string;
  hint: string;
  /** The route that takes the message. */
  url: string;
  class?: string;
}

/** Sends a message that starts a task, and goes to that task. An agent may answer directly instead. */
export function MessageButton({ hint, url, ...button }: MessageButtonProps): VNode {
  const [answer, setAnswer] = useState<Message>();
  const submit = async ({ text }: Fields): Promise<void> => {
    const { agent, taskId, message } = await send<RequestRecord>('POST', url, { text });
    const page = pageUrl.task(agent, taskId);
    if (page) navigate(page);
    else setAnswer(message);
  };
  return (
    <>
      <DialogButton {...button} submit="Send" onSubmit={submit}>
        <Field label="Message" hint={hint}>
          <textarea name="text" rows={4} required />
        </Field>
      </DialogButton>
      {answer && (
        <Dialog title="The agent answered without a task" onClose={() => setAnswer(undefined)}>
          <Parts parts={answer.parts} name="message" />
          <div class="buttons">
            <button onClick={() => setAnswer(undefined)}>Close</button>
          </div>
        </Dialog>
      )}
    </>
  );
}
