import type { RetryOptions } from '../config/options.js';
import type { Filter } from '../redis/stores/deliveries/filters.js';
import type { InboxEvent } from '../tasks/events.js';

export interface AttemptContext {
  readonly signal: AbortSignal;
  readonly attempt: number;
  readonly traceparent?: string;
}

/** A subscriber as delivery sees it, whether it has handlers or a callback URL. */
export interface Recipient extends Filter {
  name: string;
  /** It is called over HTTP, and so can be down as a whole. */
  isEndpoint?: boolean;
  retry: Required<RetryOptions>;
  concurrency: number;
  timeoutMs: number;
  receive(event: InboxEvent, context: AttemptContext): Promise<void>;
}
