import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { DeadLetter, DeadLetterSelection, SubscriberRecord } from '../../subscribers/types.js';
import type { Page as List } from '../../support/paging.js';
import { get, send } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { clip, plural, shortId, sum } from '../format.js';
import { navigate, pageUrl } from '../router.js';
import { DialogButton } from '../ui/forms.js';
import { Card } from '../ui/layout.js';
import { Ago } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';

interface ResolveProps {
  selection: DeadLetterSelection;
  total: number;
  onDone: (outcome: string) => void;
}

/** Replay and discard, each of which says how many it is about before it acts. */
function Resolve({ selection, total, onDone }: ResolveProps): VNode {
  const letters = plural(total, 'dead letter');
  const all = selection.ids ? '' : ' all';
  const owner = selection.subscriber ?? 'its subscriber';
  const resolve = async (action: string, outcome: 'replayed' | 'discarded'): Promise<void> => {
    const result = await send<Record<typeof outcome, number>>('POST', `/dead-letters/${action}`, selection);
    onDone(`${plural(result[outcome], 'dead letter')} ${outcome}.`);
  };
  return (
    <div class="buttons">
      <DialogButton
        label={`Replay${all}`}
        title={`Replay ${letters}?`}
        submit={`Replay ${letters}`}
        onSubmit={() => resolve('replay', 'replayed')}
      >
        <p>
          {total === 1 ? 'The' : 'Each'} event goes to {owner} again, with its id unchanged. Later events of
          the same task may have been delivered already.
        </p>
      </DialogButton>
      <DialogButton
        label={`Discard${all}`}
        title={`Discard ${letters}?`}
        submit={`Discard ${letters}`}
        isDangerous
        onSubmit={() => resolve('discard', 'discarded')}
      >
        <p>
          {total === 1 ? 'The' : 'Each'} event will never reach {owner}. This cannot be undone.
        </p>
      </DialogButton>
    </div>
  );
}

function Letter({ letter: { event, attempts } }: { letter: DeadLetter }): VNode {
  const { type, agent, taskId } = event;
  const error = clip(attempts.at(-1)?.error ?? '', 500);
  return (
    <>
      <div class="line">
        <strong>{type}</strong>
        {taskId !== undefined && (
          <a class="id" href={pageUrl.task(agent, taskId)}>
            {shortId(taskId)}
          </a>
        )}
      </div>
      <small class="wrapped">{error}</small>
    </>
  );
}

interface DeadLettersProps {
  subscribers: SubscriberRecord[];
  query: URLSearchParams;
}

export function DeadLetters({ subscribers, query }: DeadLettersProps): VNode {
  const subscriber = query.get('subscriber') || undefined;
  const cursor = query.get('cursor');
  const resource = useResource(query.toString(), () =>
    get<List<DeadLetter>>('/dead-letters', { subscriber, cursor, content: false, limit: 25 }),
  );
  const [outcome, setOutcome] = useState<string>();
  const chosen = subscribers.filter(({ name }) => name === (subscriber ?? name));
  const total = sum(chosen.map(({ deadLetters }) => deadLetters));
  const actions = (
    <>
      <select
        aria-label="Subscriber"
        value={subscriber ?? ''}
        onChange={({ currentTarget }) => navigate(pageUrl.subscribers({ subscriber: currentTarget.value }))}
      >
        <option value="">All subscribers</option>
        {subscribers.map(({ name }) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
      {total > 0 && <Resolve selection={{ subscriber }} total={total} onDone={setOutcome} />}
    </>
  );

  return (
    <Card title="Dead letters" note={<span role="status">{outcome}</span>} actions={actions}>
      <Loaded from={resource}>
        {({ items, nextCursor }) => (
          <>
            <Table
              rows={items}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No dead letters">
                  An event lands here when its delivery has failed for good.
                </Empty>
              }
              columns={[
                { name: 'Event', kind: 'main', cell: (letter) => <Letter letter={letter} /> },
                { name: 'Subscriber', cell: (letter) => letter.subscriber },
                { name: 'Given up', kind: 'number', cell: ({ at }) => <Ago at={at} /> },
                {
                  name: 'Actions',
                  kind: 'actions',
                  cell: ({ id, subscriber }) => (
                    <Resolve selection={{ subscriber, ids: [id] }} total={1} onDone={setOutcome} />
                  ),
                },
              ]}
            />
            <Pager
              cursor={cursor}
              next={nextCursor}
              href={(cursor) => pageUrl.subscribers({ subscriber, cursor })}
            />
          </>
        )}
      </Loaded>
    </Card>
  );
}
