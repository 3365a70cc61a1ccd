// Whether a messageId that comes again is the same message from the same caller.
import { readAccess, storeAccess, type Access } from '../agents/credentials.js';
import type { Runtime } from '../runtime.js';
import { fingerprint } from '../support/ids.js';
import { lowerCased } from '../support/objects.js';
import { requestSubject, type StoredRequest } from '../tasks/arrival.js';
import type { Labels } from '../tasks/records.js';

/** What a caller gave with a message. What a refinement inherits is left out, since that may change between tries. */
export interface Given {
  labels?: Labels;
  headers?: Access['headers'];
  isRefinement?: boolean;
}

const printOfHeaders = (headers: Access['headers']): string => fingerprint(lowerCased(headers));

/** Undefined if the headers were replaced and their fingerprint is not on record. */
function printOfSentHeaders({ headers, replacedHeaders }: Access = {}): string | undefined {
  const areReplaced = headers !== undefined && Object.keys(headers).length === 0;
  return areReplaced ? replacedHeaders : printOfHeaders(headers);
}

/** Drops a request's headers once its task has new ones, and keeps enough to know a repeat of the request. */
export async function retireHeaders(runtime: Runtime, agent: string, messageId: string): Promise<void> {
  const subject = requestSubject(agent, messageId);
  const replacedHeaders = printOfSentHeaders(await readAccess(runtime, subject));
  await storeAccess(runtime, subject, { headers: {}, replacedHeaders });
}

function hasSameLabels({ terms, ownLabels }: StoredRequest, { labels = {}, isRefinement }: Given): boolean {
  // If a request's own labels are not on record, all that is known is that its terms include them.
  if (isRefinement && !ownLabels)
    return Object.entries(labels).every(([key, value]) => terms.labels?.[key] === value);
  return fingerprint(ownLabels ?? terms.labels ?? {}) === fingerprint(labels);
}

async function hasSameHeaders(runtime: Runtime, earlier: StoredRequest, given: Given): Promise<boolean> {
  const { agent, messageId, inReplyTo } = earlier.record;
  // Labels say whose message it is, so its credentials may be renewed. A reply names its task, so it gets no other's.
  if (Object.keys(earlier.terms.labels ?? {}).length > 0 || inReplyTo !== undefined) return true;
  if (given.isRefinement && !given.headers) return true;
  const sent = printOfSentHeaders(await readAccess(runtime, requestSubject(agent, messageId)));
  return sent === undefined || sent === printOfHeaders(given.headers);
}

/** What sets a message apart from the earlier one with its messageId. Undefined for a true repeat. */
export async function differenceFrom(
  runtime: Runtime,
  earlier: StoredRequest,
  print: string,
  given: Given,
): Promise<'content' | 'labels' | 'headers' | undefined> {
  if (earlier.content !== print) return 'content';
  if (!hasSameLabels(earlier, given)) return 'labels';
  return (await hasSameHeaders(runtime, earlier, given)) ? undefined : 'headers';
}
