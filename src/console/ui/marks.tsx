import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { TaskState } from '../../protocol/model.js';
import type { Labels, TaskRecord, Verdict } from '../../tasks/records.js';
import { seesLists } from '../data/caller.js';
import { ago, momentOf, sentence } from '../format.js';
import { agentLink, pageUrl } from '../router.js';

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
      {task.lostAt ? (
        <Badge tone="bad">Lost</Badge>
      ) : task.continuedAs ? (
        <Badge tone="plain">Continued</Badge>
      ) : (
        <Badge tone={STATE_TONES[task.state]}>{sentence(task.state)}</Badge>
      )}
      {!task.endedAt && task.cancelRequest && !task.cancelRequest.error && (
        <Badge tone="plain">Cancel asked</Badge>
      )}
      {!task.endedAt && task.fetchError && <Badge tone="bad">Cannot be fetched</Badge>}
      {task.missing && <Badge tone="bad">Incomplete</Badge>}
      {task.overdueAt && !task.endedAt && <Badge tone="warn">Overdue</Badge>}
    </span>
  );
}

export function VerdictMark({ verdict }: { verdict: Verdict }): VNode {
  return <span class={`dotted verdict-${verdict}`}>{verdict}</span>;
}

export const pairsOf = (labels: Labels = {}): string[] =>
  Object.entries(labels).map((pair) => pair.join(':'));

export function LabelLinks({
  pairs,
  list = pageUrl.tasks,
}: {
  pairs: string[];
  list?: typeof pageUrl.tasks;
}): VNode {
  return (
    <>
      {pairs.map((pair) => (
        <a key={pair} class="label" href={seesLists() ? list({ search: pair }) : undefined}>
          {pair}
        </a>
      ))}
    </>
  );
}

export function AgentName({ name }: { name: string }): VNode {
  return (
    <a class="subtle" href={agentLink(name)}>
      {name}
    </a>
  );
}

export function Ago({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={momentOf(at)}>
      {ago(at)}
    </time>
  );
}

/** There is no clipboard API over plain HTTP, but the older command works there. */
async function copy(text: string): Promise<void> {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill);
  const isCopied = document.execCommand('copy');
  document.removeEventListener('copy', fill);
  if (!isCopied) throw new Error('The browser refused');
}

export function CopyButton({ text, isQuiet }: { text: () => string; isQuiet?: boolean }): VNode {
  const [outcome, setOutcome] = useState<string>();
  useEffect(() => {
    const timer = outcome && setTimeout(() => setOutcome(undefined), 3000);
    return () => clearTimeout(timer);
  }, [outcome]);
  const run = (): void =>
    void copy(text()).then(
      () => setOutcome('Copied'),
      () => setOutcome('Could not copy'),
    );
  return (
    <button type="button" class={isQuiet ? 'quiet' : 'primary'} aria-live="polite" onClick={run}>
      {outcome ?? 'Copy'}
    </button>
  );
}
