import type { ComponentChildren, VNode } from 'preact';
import { hasCode } from '../data/api.js';
import type { Resource } from '../data/hooks.js';
import { refresh } from '../data/live.js';

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Problem({ error, onRetry }: { error?: Error; onRetry?: () => void }): VNode | null {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <span>{error.message}</span>
      {onRetry && <button onClick={onRetry}>Try again</button>}
    </div>
  );
}

interface LoadedProps<Data> {
  from: Resource<Data>;
  children: (data: Data) => ComponentChildren;
}

/** Draws a resource's data, or says why there is none. */
export function Loaded<Data>({ from: { data, error }, children: draw }: LoadedProps<Data>): VNode {
  if (data !== undefined) {
    return (
      <>
        {error && (
          <div class="notice warn" role="alert">
            This may be out of date. {error.message}
          </div>
        )}
        {draw(data)}
      </>
    );
  }
  if (hasCode(error, 'not_found')) return <Empty title="Not found">{error?.message}.</Empty>;
  if (error) return <Problem error={error} onRetry={refresh} />;
  return (
    <div class="loading" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}
