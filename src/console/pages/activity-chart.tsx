import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Overview } from '../../queries/types.js';
import { VERDICTS } from '../../tasks/verdicts.js';
import { count, minuteOf, plural, sum } from '../format.js';
import { Card } from '../ui/layout.js';
import { VerdictMark } from '../ui/marks.js';

const MINUTES_PER_TICK = 15;

/** A round number, with a whole half, that is at least `peak`. */
function ceilingFor(peak: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(1, peak)));
  return ([2, 4, 6, 8].find((step) => step * unit >= peak) ?? 10) * unit;
}

export function ActivityChart({ activity }: Pick<Overview, 'activity'>): VNode {
  const [pointed, setPointed] = useState<number>();
  const totals = activity.map(({ pushes }) => sum(Object.values(pushes)));
  const ceiling = ceilingFor(Math.max(...totals));
  const minute = pointed === undefined ? undefined : activity[pointed];
  const counted = minute ? [minute] : activity;
  const total = plural(sum(totals), 'push', 'pushes');

  const step = (event: KeyboardEvent): void => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) setPointed(Math.max(0, Math.min(activity.length - 1, (pointed ?? activity.length) + move)));
  };

  return (
    <Card title="Pushes" note={minute ? `at ${minuteOf(minute.at)}` : 'in the last hour, by minute'}>
      <div class="chart">
        <div class="scale" aria-hidden="true">
          <span>{count(ceiling)}</span>
          <span>{count(ceiling / 2)}</span>
          <span>0</span>
        </div>
        <div
          class="bars"
          role="img"
          aria-label={`${total} in the last hour. The arrow keys choose a minute.`}
          tabIndex={0}
          onKeyDown={step}
          onBlur={() => setPointed(undefined)}
          onPointerLeave={() => setPointed(undefined)}
        >
          {activity.map(({ at, pushes }, index) => (
            <div key={at} class={index === pointed ? 'pointed' : ''} onPointerEnter={() => setPointed(index)}>
              {VERDICTS.filter((verdict) => pushes[verdict] > 0).map((verdict) => (
                <i
                  key={verdict}
                  class={`verdict-${verdict}`}
                  style={{ height: `${(100 * pushes[verdict]) / ceiling}%` }}
                />
              ))}
              {new Date(at).getMinutes() % MINUTES_PER_TICK === 0 && (
                <time dateTime={at}>{minuteOf(at)}</time>
              )}
            </div>
          ))}
        </div>
      </div>
      <ul class="legend">
        {VERDICTS.map((verdict) => (
          <li key={verdict}>
            <VerdictMark verdict={verdict} />{' '}
            <strong>{count(sum(counted.map(({ pushes }) => pushes[verdict])))}</strong>
          </li>
        ))}
      </ul>
    </Card>
  );
}
