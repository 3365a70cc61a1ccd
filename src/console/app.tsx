import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useErrorBoundary, useRef } from 'preact/hooks';
import { isRedisAway } from './data/api.js';
import { isLive, watchInbox } from './data/live.js';
import { useObserved } from './data/observable.js';
import { setToken, token } from './data/session.js';
import { AgentPage } from './pages/agent.js';
import { AgentsPage } from './pages/agents.js';
import { ConversationPage } from './pages/conversation.js';
import { OverviewPage } from './pages/overview.js';
import { SignInPage } from './pages/sign-in.js';
import { SubscriberPage } from './pages/subscriber.js';
import { SubscribersPage } from './pages/subscribers.js';
import { TaskPage } from './pages/task.js';
import { TasksPage } from './pages/tasks.js';
import { address, pageUrl, segmentsOf } from './router.js';
import { Page } from './ui/layout.js';
import { Empty, Problem } from './ui/states.js';

const SECTIONS = {
  Overview: pageUrl.overview(),
  Tasks: pageUrl.tasks(),
  Agents: pageUrl.agents(),
  Subscribers: pageUrl.subscribers(),
};

function route({ pathname, searchParams: query }: URL): [keyof typeof SECTIONS | undefined, VNode] {
  const segments = segmentsOf(pathname);
  const [, agent = '', , id = ''] = segments;
  // Names and ids stand at the odd places.
  switch (segments.map((segment, index) => (index % 2 ? '*' : segment)).join('/')) {
    case '':
      return ['Overview', <OverviewPage />];
    case 'tasks':
      return ['Tasks', <TasksPage query={query} />];
    case 'agents/*/tasks/*':
      return ['Tasks', <TaskPage agent={agent} taskId={id} />];
    case 'agents/*/contexts/*':
      return ['Tasks', <ConversationPage agent={agent} contextId={id} />];
    case 'agents':
      return ['Agents', <AgentsPage />];
    case 'agents/*':
      return ['Agents', <AgentPage name={agent} />];
    case 'subscribers':
      return ['Subscribers', <SubscribersPage query={query} />];
    case 'subscribers/*':
      return ['Subscribers', <SubscriberPage name={agent} query={query} />];
    default:
      return [undefined, <NotFoundPage />];
  }
}

function NotFoundPage(): VNode {
  return (
    <Page title="Not found">
      <Empty title="The console has no such page">
        <a href={pageUrl.overview()}>Go to the overview</a>
      </Empty>
    </Page>
  );
}

/** Keeps the navigation working when a page cannot be drawn. */
function Boundary({ children }: { children: ComponentChildren }): VNode {
  const [error, retry] = useErrorBoundary() as [Error | undefined, () => void];
  return error ? <Problem error={error} onRetry={retry} /> : <>{children}</>;
}

function Connection(): VNode {
  const [live, noRedis] = [useObserved(isLive), useObserved(isRedisAway)];
  const [tone, text] = noRedis
    ? ['bad', 'Redis is unreachable']
    : live
      ? ['good', 'Live']
      : ['warn', 'Reconnecting…'];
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
  useEffect(watchInbox, []);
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
          {Object.entries(SECTIONS).map(([name, href]) => (
            <a key={name} href={href} aria-current={name === current ? 'page' : undefined}>
              {name}
            </a>
          ))}
        </nav>
        <Connection />
        <button class="quiet" onClick={() => setToken(undefined)}>
          Sign out
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        <Boundary key={url.pathname}>{page}</Boundary>
      </main>
    </>
  );
}

export function App(): VNode {
  return useObserved(token) === undefined ? <SignInPage /> : <Shell />;
}
