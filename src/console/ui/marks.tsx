import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { TaskState } from '../../protocol/model.js';
import type { Labels, TaskRecord, Verdict } from '../../tasks/records.js';
import { ago, momentOf, sentence } from '../format.js';
import { pageUrl } from '../router.js';

export type Tone = 'plain' | 'busy' | 'good' | 'warn' | 'bad';

export const STATE_TONES: Record<TaskState, Tone> = {
  unknown: 'plain',
  submitted: 'busy',
  working: 'busy',
  'input-required': 'warn',
  'auth-required': 'warn',
  completed: 'good',
  failed: 'bad',
  canceled: 'plain',
  rejected: 'bad',
};

export function Badge({ tone, children }: { tone: Tone; children: string }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function StateBadges({ task }: { task: TaskRecord }): VNode {
  return (
    <span class="badges">
      <Badge tone={STATE_TONES[task.state]}>{sentence(task.state)}</Badge>
      {task.lostAt && <Badge tone="bad">Lost</Badge>}
      {task.overdueAt && !task.endedAt && <Badge tone="warn">Overdue</Badge>}
    </span>
  );
}

export function VerdictMark({ verdict }: { verdict: Verdict }): VNode {
  return <span class={`dotted verdict-${verdict}`}>{verdict}</span>;
}

export function LabelLinks({ labels }: { labels: Labels }): VNode {
  const pairs = Object.entries(labels).map((pair) => pair.join(':'));
  return (
    <>
      {pairs.map((pair) => (
        <a key={pair} class="label" href={pageUrl.tasks({ search: pair })}>
          {pair}
        </a>
      ))}
    </>
  );
}

export function Ago({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={momentOf(at)}>
      {ago(at)}
    </time>
  );
}

/** Copies the text of the element that `source` gives. */
export function CopyButton({ source }: { source: () => HTMLElement | null }): VNode {
  const [outcome, setOutcome] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setOutcome(undefined), 3000);
    return () => clearTimeout(timer);
  }, [outcome]);

  const copy = async (element: HTMLElement): Promise<void> => {
    try {
      await navigator.clipboard.writeText(element.textContent);
      setOutcome('Copied');
    } catch {
      // There is no clipboard over plain HTTP.
      getSelection()?.selectAllChildren(element);
      setOutcome('Selected: copy it now');
    }
  };
  return (
    <button class="primary" aria-live="polite" onClick={() => void copy(source() as HTMLElement)}>
      {outcome ?? 'Copy'}
    </button>
  );
}
