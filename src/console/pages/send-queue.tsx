// Why an agent's queued sends wait, wherever that is shown.
import type { VNode } from 'preact';
import type { QueueState } from '../../agents/types.js';
import type { Overview } from '../../queries/types.js';
import { send } from '../data/api.js';
import { age, clip, momentOf, plural } from '../format.js';
import { pageUrl } from '../router.js';
import { DialogButton } from '../ui/dialogs.js';
import { Some } from '../ui/layout.js';
import type { Tone } from '../ui/marks.js';
import { inPageWords } from '../words.js';

const CAUSES: Record<NonNullable<QueueState['waitingFor']>, [Tone, string]> = {
  limit: ['busy', 'At its limit'],
  held: ['warn', 'Held'],
  'retry-after': ['warn', 'Asked to wait'],
  unreachable: ['bad', 'Unreachable'],
  refusals: ['bad', 'Refusing sends'],
};

export function causeOf({ waitingFor, message }: QueueState): [Tone, string] {
  if (waitingFor) return CAUSES[waitingFor];
  return message ? ['bad', 'No worker'] : ['busy', 'Sending'];
}

function ReleaseButton(): VNode {
  return (
    <DialogButton
      right="admin"
      label="Release"
      title="Release the queues?"
      submit="Release all queues"
      onSubmit={() => send('POST', '/queue/release')}
    >
      <p>
        The queued sends of every agent go on. If Redis was restored from a backup, some may have been sent
        before.
      </p>
    </DialogButton>
  );
}

function QueueNotice({ agent, queued, queue }: Overview['sendQueues'][number]): VNode {
  const [tone, cause] = causeOf(queue);
  const { since, message = '', waitingFor } = queue;
  return (
    <div class={`notice queue ${tone}`}>
      <div>
        <a href={pageUrl.sends({ agent, status: 'queued' })}>
          {plural(queued, 'send')} {queued === 1 ? 'waits' : 'wait'} for {agent}
        </a>
        {since && (
          <span title={momentOf(since)}>
            {' '}
            · {cause} for {age(since)}
          </span>
        )}
        <small>{inPageWords(clip(message, 300))}</small>
      </div>
      {waitingFor === 'held' && <ReleaseButton />}
    </div>
  );
}

export function QueueNotices({ queues }: { queues: Overview['sendQueues'] }): VNode {
  return (
    <Some of={queues.filter(({ queued, queue }) => queued > 0 && queue.message)} step={3}>
      {(each) => <QueueNotice key={each.agent} {...each} />}
    </Some>
  );
}
