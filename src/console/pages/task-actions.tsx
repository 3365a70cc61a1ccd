import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { TaskRecord } from '../../tasks/records.js';
import { send } from '../data/api.js';
import { can } from '../data/caller.js';
import type { Action } from '../data/hooks.js';
import { taskPath } from '../data/task-story.js';
import { DialogButton } from '../ui/dialogs.js';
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
      {can('send') && (
        <button
          title="Fetch the task from its agent now"
          aria-live="polite"
          aria-busy={sync.isBusy}
          onClick={() => sync.run(syncNow)}
        >
          {hasSynced ? 'Synced' : 'Sync'}
        </button>
      )}
      <MessageButton
        label="Refine"
        title="Refine this task"
        hint="Starts a new task that builds on this one, in the same conversation."
        url={`${taskPath(task)}/refine`}
      />
      {!task.endedAt && (
        <DialogButton
          right="cancel"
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
