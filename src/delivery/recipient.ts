import type { RetryOptions } from '../config/options.js';
import type { InboxEvent } from '../tasks/events.js';

export interface AttemptContext {
  readonly signal: AbortSignal;
  readonly attempt: number;
  readonly traceparent?: string;
}

/** A subscriber as delivery sees it, whether it has handlers or a callback URL. */
export interface Recipient {
  name: string;
  /** The patterns that this process has a handler for. */
  events: readonly string[];
  /** It is called over HTTP, and so can be down or gone as a whole. */
  endpoint?: { onGone(): Promise<void> };
  retry: Required<RetryOptions>;
  concurrency: number;
  timeoutMs: number;
  /** Called when Redis turns out not to know the subscriber. */
  onUnknown?: () => void;
  receive(event: InboxEvent, context: AttemptContext): Promise<void>;
}
