import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Message } from '../../protocol/model.js';
import type { RequestRecord } from '../../tasks/records.js';
import { useDraft } from '../data/draft.js';
import { navigate, pageUrl } from '../router.js';
import { CloseButtons, Dialog, DialogButton, showDialog } from '../ui/dialogs.js';
import { DraftFields, type Fields } from '../ui/forms.js';
import { Parts } from '../ui/parts.js';

interface MessageButtonProps {
  label: string;
  title: string;
  hint: string;
  /** The route that takes the message. */
  url: string;
  class?: string;
}

function showAnswer(answer: Message | undefined): void {
  showDialog((close) => (
    <Dialog title="The agent answered without a task" onClose={close}>
      <Parts parts={answer?.parts ?? []} name="message" />
      <CloseButtons onClose={close} />
    </Dialog>
  ));
}

/** Sends a message that starts a task, and goes to that task. An agent may answer directly instead. */
export function MessageButton({ hint, url, ...button }: MessageButtonProps): VNode {
  const draft = useDraft();
  /** What came of a message whose dialog was closed first. By then the user is doing something else. */
  const [late, setLate] = useState<RequestRecord | Error>();

  const submit = async ({ force }: Fields, isOpen: () => boolean): Promise<void> => {
    setLate(undefined);
    const request = await draft.post(url, { force: force !== undefined }).catch((error: Error) => {
      if (!isOpen()) setLate(error);
      throw error;
    });
    const page = pageUrl.task(request.agent, request.taskId);
    if (!isOpen()) setLate(request);
    else if (page) navigate(page);
    else showAnswer(request.message);
  };

  return (
    <>
      <span role="status" class={late instanceof Error ? 'remark bad' : 'remark plain'}>
        {late instanceof Error && `Your message: ${late.message}`}
        {late && !(late instanceof Error) && (
          <>
            Your message was sent.{' '}
            {late.message ? (
              <button onClick={() => showAnswer(late.message)}>Read the answer</button>
            ) : (
              <a href={pageUrl.task(late.agent, late.taskId)}>Open its task</a>
            )}
          </>
        )}
      </span>
      <DialogButton right="send" {...button} submit="Send" onSubmit={submit}>
        <DraftFields draft={draft} label="Message" hint={hint} />
      </DialogButton>
    </>
  );
}
