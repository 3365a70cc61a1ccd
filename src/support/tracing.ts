// Spans go to the application's OpenTelemetry SDK. Without one there are none, and a `traceparent` passes through unchanged.
import {
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Context,
  type SpanContext,
} from '@opentelemetry/api';
import { InboxError } from './errors.js';

const TRACEPARENT = /^00-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})$/;

/** Where every copy of the OpenTelemetry API finds the SDK. Without it, a span would be made for nothing. */
const SDK_KEY = Symbol.for('opentelemetry.js.api.1');

const KINDS = {
  send: SpanKind.PRODUCER,
  call: SpanKind.CLIENT,
  receive: SpanKind.SERVER,
  deliver: SpanKind.CONSUMER,
};

/** Undefined unless it is a valid W3C `traceparent`. The standard says to ignore any other. */
export function validTraceparent(value: unknown): string | undefined {
  return typeof value === 'string' && TRACEPARENT.test(value) ? value : undefined;
}

export const isSameTrace = (a: string, b: string): boolean => a.slice(3, 35) === b.slice(3, 35);

function format(span: SpanContext | undefined): string | undefined {
  if (!span || !isSpanContextValid(span)) return undefined;
  return `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, '0')}`;
}

/** That of the span in which the caller is running. */
export const activeTraceparent = (): string | undefined => format(trace.getSpanContext(context.active()));

function contextOf(traceparent: string | undefined): Context {
  const [, traceId, spanId = '', flags = ''] = TRACEPARENT.exec(traceparent ?? '') ?? [];
  if (traceId === undefined) return ROOT_CONTEXT;
  return trace.setSpanContext(ROOT_CONTEXT, {
    traceId,
    spanId,
    traceFlags: parseInt(flags, 16),
    isRemote: true,
  });
}

/** Runs `work` in a span, and gives it the `traceparent` to pass on. Attributes must be ids and names, never content. */
export function traced<T>(
  step: keyof typeof KINDS,
  parent: string | undefined,
  attributes: Record<string, string | undefined>,
  work: (traceparent: string | undefined) => Promise<T>,
): Promise<T> {
  if (parent === undefined && !(SDK_KEY in globalThis)) return work(undefined);
  const outer = contextOf(parent);
  // Asked for each time, since the SDK may start later, and with its own copy of the API.
  const span = trace
    .getTracer('a2a-inbox')
    .startSpan(`a2a-inbox ${step}`, { kind: KINDS[step], attributes }, outer);
  const own = format(span.spanContext());
  if (own === undefined) return work(undefined);
  return context
    .with(trace.setSpan(outer, span), () => work(own))
    .catch((error: unknown) => {
      // An error's message may quote content.
      span.setStatus({ code: SpanStatusCode.ERROR });
      span.setAttribute('error.type', error instanceof InboxError ? error.code : '_OTHER');
      throw error;
    })
    .finally(() => span.end());
}
