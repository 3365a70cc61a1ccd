import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { DeadLetter, SubscriberRecord } from '../../subscribers/types.js';
import { getAll, getPage, send } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { clip, plural, shortId, sum } from '../format.js';
import { navigate, pageUrl } from '../router.js';
import { FormDialog, Opener } from '../ui/dialogs.js';
import { Card } from '../ui/layout.js';
import { Ago } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';

const IDS_PER_CALL = 1000;

const ACTIONS = {
  Replay: [
    'replayed',
    'goes to its subscriber again, with its id unchanged. Later events of the same task may have been delivered already.',
  ],
  Discard: ['discarded', 'will never reach its subscriber. This cannot be undone.'],
} as const;

interface ResolveProps {
  /** One letter's id. Without it, all of the subscriber's letters, or everyone's. */
  id?: string;
  subscriber?: string;
  onDone: (outcome: string) => void;
}

interface ResolveDialogProps extends ResolveProps {
  verb: keyof typeof ACTIONS;
  onClose: () => void;
}

/** Acts on the letters that it has counted, and on none that have come since. */
function ResolveDialog({ verb, id, subscriber, onDone, onClose }: ResolveDialogProps): VNode {
  const [outcome, consequence] = ACTIONS[verb];
  const resource = useResource<string[]>('ids', async (last) => {
    if (last) return last;
    if (id) return [id];
    const all = await getAll<DeadLetter>('/dead-letters', { subscriber, content: false });
    return all.map((letter) => letter.id);
  });
  const ids = resource.data;
  const letters = ids ? plural(ids.length, 'dead letter') : 'dead letters';
  const resolve = async (): Promise<void> => {
    if (!ids) throw new Error('They are still being counted.');
    let total = 0;
    for (let from = 0; from < ids.length; from += IDS_PER_CALL) {
      const body = { ids: ids.slice(from, from + IDS_PER_CALL) };
      const url = `/dead-letters/${verb.toLowerCase()}`;
      total += (await send<Record<typeof outcome, number>>('POST', url, body))[outcome];
    }
    onDone(`${plural(total, 'dead letter')} ${outcome}.`);
  };
  return (
    <FormDialog
      title={`${verb} ${letters}?`}
      submit={`${verb} ${letters}`}
      isDangerous={verb === 'Discard'}
      onSubmit={resolve}
      onClose={onClose}
    >
      <Loaded from={resource}>
        {({ length }) => (
          <p>
            {length === 1 ? 'The' : 'Each'} event {consequence}
          </p>
        )}
      </Loaded>
    </FormDialog>
  );
}

function Resolve(props: ResolveProps): VNode {
  return (
    <div class="buttons">
      {(['Replay', 'Discard'] as const).map((verb) => (
        <Opener right="admin" key={verb} label={props.id ? verb : `${verb} all`}>
          {(close) => <ResolveDialog {...props} verb={verb} onClose={close} />}
        </Opener>
      ))}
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
  /** On a subscriber's own page. */
  only?: string;
}

export function DeadLetters({ subscribers, query, only }: DeadLettersProps): VNode {
  const subscriber = only ?? (query.get('subscriber') || undefined);
  const pageAt = (cursor: string | null): string =>
    only ? pageUrl.subscriber(only, { cursor }) : pageUrl.subscribers({ subscriber, cursor });
  const cursor = query.get('cursor');
  const resource = useResource(query.toString(), () =>
    getPage<DeadLetter>('/dead-letters', { subscriber, cursor, content: false, limit: 25 }),
  );
  // A later page that has been emptied says nothing of the earlier ones.
  const isEmptied = cursor !== null && resource.data?.items.length === 0;
  useEffect(() => {
    if (isEmptied) navigate(pageAt(null), { replace: true });
  }, [isEmptied]);
  const [outcome, setOutcome] = useState<string>();
  const chosen = subscribers.filter(({ name }) => name === (subscriber ?? name));
  const total = sum(chosen.map(({ deadLetters }) => deadLetters));
  const actions = (
    <>
      {!only && (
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
      )}
      {total > 0 && <Resolve subscriber={subscriber} onDone={setOutcome} />}
    </>
  );

  return (
    <Card title="Dead letters" note={<span role="status">{outcome}</span>} actions={actions}>
      <Loaded from={isEmptied ? {} : resource}>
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
                  cell: ({ id }) => <Resolve id={id} onDone={setOutcome} />,
                },
              ]}
            />
            <Pager cursor={cursor} next={nextCursor} href={pageAt} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
