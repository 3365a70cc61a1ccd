import fc from 'fast-check';
import { CUSTOMERS } from '../model.js';

/** Names an item by its place among those that fit, so that a step keeps working when earlier ones are shrunk away. */
export const pick = fc.nat(11);
export const picked = (items, place) => items[place % items.length];

export const flag = fc.boolean();
export const customer = fc.constantFrom(...CUSTOMERS);
export const stage = fc.constantFrom('draft', 'review');
export const ending = fc.constantFrom('completed', 'completed', 'failed');
export const outage = fc.constantFrom('closed', 'busy');

export const describeLabels = (labels) =>
  Object.entries(labels)
    .map((pair) => pair.join(':'))
    .join(' ');
