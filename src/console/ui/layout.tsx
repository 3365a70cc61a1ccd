import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useState } from 'preact/hooks';
import { count } from '../format.js';

interface PageProps {
  title: string;
  /** The pages above this one, as links. */
  trail?: [name: string, href: string | undefined][];
  summary?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, trail, summary, actions, children }: PageProps): VNode {
  useEffect(() => void (document.title = `${title} · a2a-inbox`), [title]);
  return (
    <>
      <div class="page-head">
        <div>
          {trail && (
            <nav class="trail" aria-label="Breadcrumb">
              {trail.map(([name, href]) => href && <a href={href}>{name}</a>)}
            </nav>
          )}
          <h1>{title}</h1>
          {summary && <div class="summary">{summary}</div>}
        </div>
        {actions && <div class="buttons">{actions}</div>}
      </div>
      {children}
    </>
  );
}

interface CardProps {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  class?: string;
  children: ComponentChildren;
}

export function Card({ title, note, actions, class: variant = '', children }: CardProps): VNode {
  const id = useId();
  return (
    <section class={`card ${variant}`} aria-labelledby={id}>
      <div class="card-head">
        <h2 id={id}>{title}</h2>
        {note && <span class="muted">{note}</span>}
        {actions && <div class="buttons">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

/** Names and values. A value that is absent leaves its name out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

interface StatProps {
  name: string;
  value: string;
  hint: string;
  href?: string;
  tone?: 'warn' | 'bad' | false;
}

export function Stat({ name, value, hint, href, tone }: StatProps): VNode {
  const Tag = href ? 'a' : 'div';
  return (
    <Tag class={`stat ${tone || ''}`} href={href}>
      <span>{name}</span> <strong>{value}</strong> <small>{hint}</small>
    </Tag>
  );
}

/** Links between the views of one page. */
export function Tabs({
  label,
  tabs,
}: {
  label: string;
  tabs: { name: string; href: string; isCurrent: boolean; total?: number }[];
}): VNode {
  return (
    <nav class="segments" aria-label={label}>
      {tabs.map(({ name, href, isCurrent, total }) => (
        <a key={name} href={href} aria-current={isCurrent ? 'page' : undefined}>
          {name} {total !== undefined && <span class="muted">{count(total)}</span>}
        </a>
      ))}
    </nav>
  );
}

interface SomeProps<Item> {
  of: Item[];
  step: number;
  children: (item: Item, index: number) => ComponentChildren;
}

/** Draws a list a step at a time, so that no length can freeze the page. */
export function Some<Item>({ of: items, step, children: draw }: SomeProps<Item>): VNode {
  const [shown, setShown] = useState(step);
  return (
    <>
      {items.slice(0, shown).map(draw)}
      {items.length > shown && (
        <button class="more" onClick={() => setShown(shown + step)}>
          Show more ({count(items.length - shown)} left)
        </button>
      )}
    </>
  );
}

interface FoldProps {
  title: string;
  class?: string;
  children: () => ComponentChildren;
}

/** Draws its content only while it is open. */
export function Fold({ title, class: className, children: draw }: FoldProps): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class={className} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{title}</summary>
      {isOpen && draw()}
    </details>
  );
}
