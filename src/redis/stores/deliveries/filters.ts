// What a subscriber wants and what an event has, in the form that `commit.lua` compares.
import { escapeId } from '../../../support/ids.js';
import { hasLabels } from '../../../support/objects.js';
import type { EventPattern } from '../../../tasks/events.js';
import { type StoredEvent } from '../../../tasks/head.js';
import type { Labels } from '../../../tasks/records.js';

/** An event must be from one of the agents, and have all of the labels. */
export interface Filter {
  agents?: string[];
  labels?: Labels;
}

/** What one registration of a subscriber wants. */
export interface Interest extends Filter {
  events: EventPattern[];
}

export function passes(
  { agents, labels = {} }: Filter,
  event: { agent: string; agents?: string[]; labels: Labels },
): boolean {
  return (
    (event.agents ?? [event.agent]).some((agent) => agents?.includes(agent) ?? true) &&
    hasLabels(event.labels, labels)
  );
}

/** The commit found that the subscriber, whose lane was open, was not owed the event. */
export function isSkipped({ skip }: Pick<StoredEvent, 'skip'>, subscriber: string): boolean {
  return skip?.split(' ').includes(subscriber) === true;
}

/** Adds a subscriber to the field `readers` of a subject's head, which names all who have had a lane in it. */
export const withReader = (readers: string | null, subscriber: string): string =>
  [...new Set([...(readers?.match(/\S+/g) ?? []), subscriber])].join(' ');

export const encodeLabels = (labels: Labels = {}): string =>
  Object.entries(labels)
    .map(([key, value]) => escapeId(`${key}:${value}`))
    .join(' ');

/** A line of `<agents>|<labels>|<patterns>` for each. An event is owed if it matches any line. */
export function encodeInterests(interests: Interest[]): string {
  const lines = interests.map(
    ({ agents = [], labels, events }) => `${agents.join(' ')}|${encodeLabels(labels)}|${events.join(' ')}`,
  );
  return [...new Set(lines)].sort().join('\n');
}
