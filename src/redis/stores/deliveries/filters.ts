// A subscriber's filter and a subject's traits, in the form that `commit.lua` compares.
import { escapeId } from '../../../support/ids.js';
import { withLabels, type Head } from '../../../tasks/head.js';
import type { Labels } from '../../../tasks/records.js';

/** An event must be from one of the agents, and have all of the labels. */
export interface Filter {
  agents?: string[];
  labels?: Labels;
}

export function passes({ agents, labels = {} }: Filter, event: { agent: string; labels: Labels }): boolean {
  return (
    (agents?.includes(event.agent) ?? true) &&
    Object.entries(labels).every(([key, value]) => event.labels[key] === value)
  );
}

const labelWords = (labels: Labels = {}): string[] => withLabels([], labels).map(escapeId);

/** `<agents>|<labels>`, or empty for a filter that passes all. */
export function encodeFilter({ agents = [], labels }: Filter): string {
  return `${agents.join(' ')}|${labelWords(labels).join(' ')}`.replace(/^\|$/, '');
}

/** Every label that one of the subject's events may have, with a space on each side. */
export function traitsOf({ about, eventLabels = [] }: Head): string {
  return ` ${[...labelWords(about.labels), ...eventLabels.map(escapeId)].join(' ')} `;
}
