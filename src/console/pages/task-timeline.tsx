import { Fragment, type ComponentChildren, type VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Part, TaskState, TaskStatus } from '../../protocol/model.js';
import type { DeliveryProgress } from '../../subscribers/types.js';
import type { InboxEvent } from '../../tasks/events.js';
import type { NotificationRecord, SentRequest, Source } from '../../tasks/records.js';
import { readQuestion } from '../data/question.js';
import type { TaskStory } from '../data/task-story.js';
import { buildTimeline, type Entry } from '../data/timeline.js';
import { clip, count, dayOf, plural, secondOf, sentence } from '../format.js';
import { Card, Some } from '../ui/layout.js';
import { STATE_TONES, VerdictMark, type Tone } from '../ui/marks.js';
import { Json, Parts } from '../ui/parts.js';
import { inPageWords } from '../words.js';
import { Fate } from './task-deliveries.js';

const FIRST_ENTRIES = 20;
const LAST_ENTRIES = 60;
const STEP = 100;
/** How many arrivals a task's log keeps. */
const LOG_LENGTH = 1000;

const SOURCE_NAMES: Record<Source, string> = {
  push: 'Push',
  response: 'Response',
  poll: 'Poll',
  stream: 'Stream',
  inbox: 'Inbox',
};
const REQUEST_TONES = { queued: 'busy', pending: 'busy', answered: 'good', failed: 'bad', unknown: 'warn' };
const OTHER_TONES: Record<string, Tone> = {
  'task.confirmed': 'good',
  'task.overdue': 'warn',
  'task.lost': 'bad',
  'task.blocked': 'bad',
  'request.failed': 'bad',
  'request.unknown': 'warn',
};

interface RowProps {
  at: string;
  tone: string;
  title: ComponentChildren;
  origin: string;
  outcome?: VNode;
  children: ComponentChildren;
}

function Row({ at, tone, title, origin, outcome, children }: RowProps): VNode {
  return (
    <li class={`entry ${tone}`}>
      <time dateTime={at} title={at}>
        {secondOf(at)}
      </time>
      <div class="entry-body">
        <div class="entry-head">
          <span>{title}</span>
          <span class="origin">
            {origin} <span class="outcome">{outcome}</span>
          </span>
        </div>
        {children}
      </div>
    </li>
  );
}

function Said({ content }: { content?: { parts: Part[] } }): VNode | null {
  return content ? (
    <Parts parts={content.parts} name="message" step={3} maxCharacters={1000} isAside />
  ) : null;
}

/** A question that was asked as data alone, in words. */
function Wording({ status }: { status: TaskStatus }): VNode | null {
  const wording = status.message?.parts.some(({ text }) => text)
    ? ''
    : readQuestion({ status, artifacts: [] }).wording;
  return wording ? <Said content={{ parts: [{ text: wording }] }} /> : null;
}

function RequestRow({ request }: { request: SentRequest }): VNode {
  const { status, inReplyTo, referenceTaskIds, messageId, rpcId, error } = request;
  const what = inReplyTo ? 'an answer' : referenceTaskIds?.length ? 'a refinement' : 'a message';
  return (
    <Row
      at={request.createdAt}
      tone="sent"
      title={<strong>Sent {what}</strong>}
      origin="Request"
      outcome={<span class={`dotted ${REQUEST_TONES[status]}`}>{status}</span>}
    >
      <div class="bubble">
        <Said content={request} />
      </div>
      {error && <p class="remark bad">{inPageWords(error.message)}</p>}
      <Said content={request.message} />
      <details>
        <summary>Message and RPC ids</summary>
        <pre>{`messageId  ${messageId}\nRPC id     ${rpcId}`}</pre>
      </details>
    </Row>
  );
}

function NotificationRow({ record, repeats }: { record: NotificationRecord; repeats?: number }): VNode {
  const { at, source, verdict, reason, kind, state, update } = record;
  const what = source === 'poll' ? 'Fetched from the agent' : sentence(kind ?? source);
  return (
    <Row
      at={at}
      tone="minor"
      title={[
        what,
        repeats && ` ${count(repeats)} times`,
        state && ` (${state})`,
        reason && `: ${clip(reason, 500)}`,
      ]}
      origin={SOURCE_NAMES[source]}
      outcome={<VerdictMark verdict={verdict} />}
    >
      {update !== undefined && (
        <details>
          <summary>What it said</summary>
          <Json value={update} name="update" maxCharacters={2000} />
        </details>
      )}
    </Row>
  );
}

function subjectOf(event: InboxEvent, last?: InboxEvent): string | undefined {
  if (event.type === 'task.overdue')
    return `waiting on ${event.waitingOn === 'input' ? 'input' : 'the agent'}`;
  if (!('artifact' in event)) return undefined;
  const name = clip(event.artifact.name ?? event.artifact.artifactId, 80);
  if (last) return `${name}, ${count(last.seq - event.seq + 1)} times until ${secondOf(last.at)}`;
  return 'append' in event && event.append ? `${name}, appended` : name;
}

interface EventRowProps {
  entry: Extract<Entry, { kind: 'event' }>;
  deliveries: DeliveryProgress[];
}

function EventRow({ entry: { event, last, cause, sharesCause }, deliveries }: EventRowProps): VNode {
  const { type, at, seq, source } = event;
  return (
    <Row
      at={at}
      tone={OTHER_TONES[type] ?? STATE_TONES[type.replace('task.', '') as TaskState] ?? 'plain'}
      title={
        <>
          <strong title={`Event ${seq}`}>{type}</strong> <bdi class="muted">{subjectOf(event, last)}</bdi>
        </>
      }
      origin={sharesCause && source !== 'inbox' ? `Same ${source}` : SOURCE_NAMES[source]}
      outcome={cause && <VerdictMark verdict={cause.verdict} />}
    >
      {'status' in event && type.endsWith('-required') && <Wording status={event.status} />}
      {'status' in event && <Said content={event.status.message} />}
      {'message' in event && <Said content={event.message} />}
      {'request' in event && <p class="remark bad">{inPageWords(event.request.error?.message ?? '')}</p>}
      {cause?.reason && <p class="remark plain">{cause.reason}</p>}
      {deliveries.length > 0 && (
        <p class="fates">
          {deliveries.map((delivery) => (
            <Fate key={delivery.subscriber} from={seq} to={last?.seq ?? seq} of={delivery} />
          ))}
        </p>
      )}
    </Row>
  );
}

/** What arrived under a task id that has no record. */
export function Arrivals({ notifications }: { notifications: NotificationRecord[] }): VNode {
  return (
    <Card title="Pushes that named it">
      <ol class="timeline">
        <Some of={notifications} step={20}>
          {(record) => <NotificationRow key={record.id} record={record} />}
        </Some>
      </ol>
    </Card>
  );
}

export function TaskTimeline({ story }: { story: TaskStory }): VNode {
  const { notifications, events } = story;
  // For a subscriber that had nothing to do with any event, its own card says all.
  const deliveries = story.deliveries.filter(({ outcomes }) =>
    ['earlier', 'unwanted'].every((same) => outcomes.some(({ outcome }) => outcome !== same)),
  );
  const entries = useMemo(() => buildTimeline(story), [story]);
  const [[first, last], setShown] = useState<[number, number]>([FIRST_ENTRIES, LAST_ENTRIES]);
  const hidden = Math.max(0, entries.length - first - last);

  const rows = (from: number, to?: number): VNode[] =>
    entries.slice(from, to).map((entry, index) => (
      <Fragment key={entry.id}>
        {dayOf(entry.at) !== dayOf((entries[Math.max(0, from + index - 1)] as Entry).at) && (
          <li class="day">{dayOf(entry.at)}</li>
        )}
        {entry.kind === 'request' && <RequestRow request={entry.request} />}
        {entry.kind === 'cancel' && (
          <Row
            at={entry.at}
            tone="sent"
            title={<strong>Asked the agent to cancel</strong>}
            origin="Request"
            outcome={
              <span class={`dotted ${entry.error ? 'bad' : 'good'}`}>
                {entry.error ? 'failed' : 'answered'}
              </span>
            }
          >
            {entry.error && <p class="remark bad">{entry.error}</p>}
          </Row>
        )}
        {entry.kind === 'notification' && (
          <NotificationRow record={entry.notification} repeats={entry.repeats} />
        )}
        {entry.kind === 'event' && <EventRow entry={entry} deliveries={deliveries} />}
      </Fragment>
    ));
  const notes = [
    entries[0] && dayOf(entries[0].at),
    `${plural(events.items.length, 'event')}${events.hasMore ? ' so far' : ''}`,
    notifications.length >= LOG_LENGTH && `verdicts are kept for the last ${count(LOG_LENGTH)} arrivals`,
  ];

  return (
    <Card title="Timeline" note={notes.filter(Boolean).join(' · ')}>
      <ol class="timeline">
        {rows(0, first)}
        {hidden > 0 && (
          <li class="gap">
            <button onClick={() => setShown([first + STEP, last])}>Show next</button>
            {plural(hidden, 'more entry', 'more entries')}
            <button onClick={() => setShown([first, last + STEP])}>Show previous</button>
          </li>
        )}
        {rows(first + hidden)}
      </ol>
    </Card>
  );
}
