import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useErrorBoundary, useRef } from 'preact/hooks';
import type { Caller } from '../access/types.js';
import type { Overview } from '../queries/types.js';
import { get, isRedisAway } from './data/api.js';
import { caller, seesAll, seesLists } from './data/caller.js';
import { useResource } from './data/hooks.js';
import { isLive, watchInbox } from './data/live.js';
import { useObserved } from './data/observable.js';
import { setToken, token } from './data/session.js';
import { SignInPage } from './pages/sign-in.js';
import { address, pageUrl } from './router.js';
import { route, sections } from './routes.js';
import { Dialogs } from './ui/dialogs.js';
import { Loaded, Problem } from './ui/states.js';

/** The overview costs more than most pages do, so a busy inbox must not have it read at each event. */
const WORKER_CHECK_MS = 3000;

function useLacksWorker(): boolean {
  const { data, error } = useResource<{ at: number; lacksWorker: boolean }>('worker', async (last) => {
    if (last && Date.now() - last.at < WORKER_CHECK_MS) return last;
    const overview = seesAll() ? await get<Overview>('/overview') : undefined;
    return {
      at: Date.now(),
      lacksWorker: overview?.processes.some(({ roles }) => roles.includes('worker')) === false,
    };
  });
  return !error && data?.lacksWorker === true;
}

/** Keeps the navigation working when a page cannot be drawn. */
function Boundary({ children }: { children: ComponentChildren }): VNode {
  const [error, retry] = useErrorBoundary() as [Error | undefined, () => void];
  return error ? <Problem error={error} onRetry={retry} /> : <>{children}</>;
}

function standing(live: boolean, noRedis: boolean, lacksWorker: boolean): [tone: string, text: string] {
  if (noRedis) return ['bad', 'Redis is unreachable'];
  if (!live) return ['warn', 'Reconnecting…'];
  return lacksWorker ? ['bad', 'No worker'] : ['good', 'Live'];
}

function Connection({ lacksWorker }: { lacksWorker: boolean }): VNode {
  const [tone, text] = standing(useObserved(isLive), useObserved(isRedisAway), lacksWorker);
  return (
    <span role="status" class={`connection dotted ${tone}`}>
      {text}
    </span>
  );
}

function Shell(): VNode {
  const url = useObserved(address);
  const [current, page] = route(url);
  const main = useRef<HTMLElement>(null);
  const firstUrl = useRef(url);
  const lacksWorker = useLacksWorker();
  // As after a real page load, the keyboard and a screen reader start at the new content.
  useEffect(() => {
    if (url !== firstUrl.current) main.current?.focus({ preventScroll: true });
  }, [url.pathname]);

  return (
    <>
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <header class="top">
        <a class="brand" href={pageUrl.overview()}>
          <img src="/console/assets/icon.svg" alt="" />
          a2a-inbox
        </a>
        <nav aria-label="Sections">
          {sections().map(([name, href]) => (
            <a key={name} href={href} aria-current={name === current ? 'page' : undefined}>
              {name}
            </a>
          ))}
        </nav>
        <Connection lacksWorker={lacksWorker} />
        {caller.value?.id && (
          <span class="caller ellipsis" title={`This key can: ${caller.value.can.join(', ')}`}>
            {caller.value.name}
          </span>
        )}
        <button class="quiet" onClick={() => setToken(undefined)}>
          Sign out
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        {lacksWorker && (
          <div class="notice bad">
            No worker is running, so tasks are shown as they last were. Their news and queued sends wait for
            one.
          </div>
        )}
        <Boundary key={url.pathname}>{page}</Boundary>
      </main>
      <Dialogs page={url.pathname} />
    </>
  );
}

/** What the console offers depends on the key, so that is read first. */
function SignedIn(): VNode {
  const resource = useResource<Caller>('caller', async (last) => {
    caller.set(last ?? (await get<Caller>('/keys/current')));
    return caller.value as Caller;
  });
  const hasStream = resource.data !== undefined && seesLists();
  useEffect(() => watchInbox(hasStream), [hasStream]);
  if (resource.data) return <Shell />;
  return (
    <main>
      <Loaded from={resource}>{() => null}</Loaded>
    </main>
  );
}

export function App(): VNode {
  const current = useObserved(token);
  return current === undefined ? <SignInPage /> : <SignedIn key={current} />;
}
