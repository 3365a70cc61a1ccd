import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { useAgentNames } from '../data/agents.js';
import { sentence } from '../format.js';
import { navigate } from '../router.js';

const TYPING_PAUSE_MS = 250;

type Filter = Record<string, string> & { search: string };

interface FiltersProps {
  /** It gets a choice of agents if it has `agent`. */
  filter: Filter;
  href: (filter: Filter) => string;
  placeholder: string;
  /** The choices for its `state`. */
  states?: readonly string[];
}

/** A name may be meant for an agent that is still to come, so this only warns. */
export function UnknownAgents({
  names,
  known,
}: {
  names: string[];
  known: string[] | undefined;
}): VNode | null {
  const unknown = names.filter((name) => name !== '' && known?.includes(name) === false);
  if (unknown.length === 0) return null;
  return (
    <span class="remark warn unknown" role="status">
      There is no agent {unknown.map((name) => `“${name}”`).join(' or ')}.
    </span>
  );
}

export function Filters({ filter, href, placeholder, states }: FiltersProps): VNode {
  const known = useAgentNames();
  const names = new Set([...(known ?? []), filter.agent ?? ''].filter(Boolean));
  const search = useRef<HTMLInputElement>(null);
  const timer = useRef<number>(undefined);

  const apply = (change: Record<string, string> = {}): void => {
    clearTimeout(timer.current);
    timer.current = undefined;
    navigate(href({ ...filter, search: search.current?.value.trim() ?? '', ...change }), { replace: true });
  };
  // The field is the user's while they type, and follows the URL when a link or Back changes that.
  useEffect(() => {
    const input = search.current;
    if (input && timer.current === undefined && input.value.trim() !== filter.search)
      input.value = filter.search;
  }, [filter.search]);
  useEffect(() => () => clearTimeout(timer.current), []);

  const choice = (name: string, values: Iterable<string>, show = (value: string): string => value): VNode => (
    <select
      aria-label={sentence(name)}
      value={filter[name]}
      onChange={({ currentTarget }) => apply({ [name]: currentTarget.value })}
    >
      <option value="">All {name}s</option>
      {[...values].map((value) => (
        <option key={value} value={value}>
          {show(value)}
        </option>
      ))}
    </select>
  );

  return (
    <div class="filters" role="search">
      <input
        ref={search}
        type="search"
        aria-label="Search"
        placeholder={placeholder}
        maxLength={512}
        spellcheck={false}
        onKeyDown={({ key }) => key === 'Enter' && apply()}
        // Leaving before the pause is over must not lose what was typed.
        onBlur={({ currentTarget }) => {
          const url = href({ ...filter, search: currentTarget.value.trim() });
          if (timer.current !== undefined) history.replaceState(history.state, '', url);
        }}
        onInput={() => {
          clearTimeout(timer.current);
          timer.current = window.setTimeout(apply, TYPING_PAUSE_MS);
        }}
      />
      {filter.agent !== undefined && names.size > 0 && choice('agent', names)}
      {states && choice('state', states, sentence)}
      <UnknownAgents names={[filter.agent ?? '']} known={known} />
    </div>
  );
}
