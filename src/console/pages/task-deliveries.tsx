import type { VNode } from 'preact';
import type { DeliveryProgress, EventOutcome } from '../../subscribers/types.js';
import { isFinalEvent } from '../../tasks/phase.js';
import type { TaskStory } from '../data/task-story.js';
import { clip, count, secondOf, sentence, soon } from '../format.js';
import { pageUrl } from '../router.js';
import { Card } from '../ui/layout.js';
import { Badge, type Tone } from '../ui/marks.js';
import { Empty } from '../ui/states.js';

type Outcome = EventOutcome['outcome'];

/** In the order in which they deserve attention. */
const OUTCOME_MARKS: Record<Outcome, [Tone, string]> = {
  dead: ['bad', 'dead letter'],
  discarded: ['warn', 'discarded'],
  owed: ['busy', 'owed'],
  delivered: ['good', 'delivered'],
  unrecorded: ['plain', 'not on record'],
  unwanted: ['plain', 'not wanted'],
  earlier: ['plain', 'before its time'],
};

function tally(outcomes: EventOutcome[]): [Outcome, EventOutcome[]][] {
  const groups = Map.groupBy(outcomes, ({ outcome }) => outcome);
  return (Object.keys(OUTCOME_MARKS) as Outcome[]).flatMap((outcome) =>
    groups.has(outcome) ? [[outcome, groups.get(outcome) ?? []]] : [],
  );
}

/** What became of an event, or of a run of them, for one subscriber. */
export function Fate({ from, to, of: delivery }: { from: number; to: number; of: DeliveryProgress }): VNode {
  const { subscriber, outcomes, doneSeq, attempts, nextTryAt } = delivery;
  const failure = doneSeq + 1 >= from && doneSeq < to ? attempts.at(-1) : undefined;
  const groups = tally(outcomes.slice(from - 1, to));
  const describe = ([outcome, events]: (typeof groups)[number]): string => {
    const at = events.at(-1)?.at;
    return [groups.length > 1 && count(events.length), OUTCOME_MARKS[outcome][1], at && secondOf(at)]
      .filter(Boolean)
      .join(' ');
  };
  const [tone] = OUTCOME_MARKS[groups[0]?.[0] ?? 'owed'];
  return (
    <span class={`fate ${failure ? 'warn' : tone}`}>
      <a href={pageUrl.subscriber(subscriber)}>{subscriber}</a>{' '}
      {failure
        ? `will try again${nextTryAt ? ` ${soon(nextTryAt)}` : ''}: ${clip(failure.error, 300)}`
        : groups.map(describe).join(', ') || 'owed'}
    </span>
  );
}

/** Once a task has ended, green only if its ending was delivered. Events after that, such as a confirmation, do not count. */
function Standing({
  delivery: { outcomes, attempts },
  endSeq,
}: {
  delivery: DeliveryProgress;
  endSeq?: number;
}): VNode {
  if (attempts.length > 0) return <Badge tone="warn">Retrying</Badge>;
  const [worst = 'unwanted'] = tally(outcomes)[0] ?? [];
  const ending = outcomes.find(({ seq }) => seq === endSeq)?.outcome ?? 'delivered';
  if (worst === 'delivered' && ending !== 'delivered')
    return <Badge tone="plain">{`Ending ${OUTCOME_MARKS[ending][1]}`}</Badge>;
  const [tone, text] = OUTCOME_MARKS[worst];
  return <Badge tone={tone}>{sentence(text)}</Badge>;
}

export function Deliveries({ story: { task, deliveries, events } }: { story: TaskStory }): VNode {
  const ending = events.items.findLast(
    ({ type }) => isFinalEvent(type) || (task.lostAt && type === 'task.lost'),
  );
  return (
    <Card title="Subscribers">
      {deliveries.length === 0 && <Empty title="None is registered" />}
      <ul class="rows">
        {deliveries.map((delivery) => (
          <li key={delivery.subscriber}>
            <div>
              <a href={pageUrl.subscriber(delivery.subscriber)}>{delivery.subscriber}</a>
              <small>
                {tally(delivery.outcomes)
                  .map(([outcome, { length }]) => `${count(length)} ${OUTCOME_MARKS[outcome][1]}`)
                  .join(' · ')}
              </small>
            </div>
            <Standing delivery={delivery} endSeq={ending?.seq} />
          </li>
        ))}
      </ul>
    </Card>
  );
}
