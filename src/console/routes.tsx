// Which page an address shows, and which pages the signed-in key has.
import type { VNode } from 'preact';
import { caller, can, seesAll, seesLists } from './data/caller.js';
import { AuditPage, KeysPage } from './pages/access.js';
import { AgentPage } from './pages/agent.js';
import { AgentsPage } from './pages/agents.js';
import { ConversationPage } from './pages/conversation.js';
import { GroupPage, GroupsPage } from './pages/groups.js';
import { OverviewPage } from './pages/overview.js';
import { QuestionsPage } from './pages/questions.js';
import { SendsPage } from './pages/sends.js';
import { SubscriberPage } from './pages/subscriber.js';
import { SubscribersPage } from './pages/subscribers.js';
import { TaskPage } from './pages/task.js';
import { TasksPage } from './pages/tasks.js';
import { pageUrl, segmentsOf } from './router.js';
import { Page } from './ui/layout.js';
import { Empty } from './ui/states.js';

const SECTIONS = {
  Overview: [pageUrl.overview(), seesLists],
  Questions: [pageUrl.questions(), seesLists],
  Tasks: [pageUrl.tasks(), seesLists],
  Sends: [pageUrl.sends(), seesLists],
  Groups: [pageUrl.groups(), seesLists],
  Agents: [pageUrl.agents(), seesAll],
  Subscribers: [pageUrl.subscribers(), seesAll],
  Access: [pageUrl.keys(), () => can('admin')],
} satisfies Record<string, [href: string, isOffered: () => boolean]>;

type Route = [section: keyof typeof SECTIONS | undefined, page: VNode, isAllowed?: boolean];

export const sections = (): [name: string, href: string][] =>
  Object.entries(SECTIONS).flatMap(([name, [href, isOffered]]) => (isOffered() ? [[name, href]] : []));

/** A key that has no overview starts at what it does have. */
function home(query: URLSearchParams): Route {
  const task = caller.value?.task;
  if (task) return [undefined, <TaskPage {...task} query={query} />, can('read')];
  return can('admin') && !can('read')
    ? ['Access', <KeysPage query={query} />]
    : ['Overview', <OverviewPage />];
}

function pageAt({ pathname, searchParams: query }: URL): Route {
  const segments = segmentsOf(pathname);
  const [, name = '', , id = ''] = segments;
  // Names and ids stand at the odd places.
  switch (segments.map((segment, index) => (index % 2 ? '*' : segment)).join('/')) {
    case '':
      return home(query);
    case 'questions':
      return ['Questions', <QuestionsPage query={query} />];
    case 'tasks':
      return ['Tasks', <TasksPage query={query} />];
    case 'agents/*/tasks/*':
      return ['Tasks', <TaskPage agent={name} taskId={id} query={query} />, can('read')];
    case 'agents/*/contexts/*':
      return ['Tasks', <ConversationPage agent={name} contextId={id} />];
    case 'sends':
      return ['Sends', <SendsPage query={query} />];
    case 'groups':
      return ['Groups', <GroupsPage query={query} />];
    case 'groups/*':
      return ['Groups', <GroupPage id={name} />];
    case 'agents':
      return ['Agents', <AgentsPage />];
    case 'agents/*':
      return ['Agents', <AgentPage name={name} />];
    case 'subscribers':
      return ['Subscribers', <SubscribersPage query={query} />];
    case 'subscribers/*':
      return ['Subscribers', <SubscriberPage name={name} query={query} />];
    case 'keys':
      return ['Access', <KeysPage query={query} />];
    case 'audit':
      return ['Access', <AuditPage query={query} />, can('admin') && !caller.value?.labels];
    default:
      return [undefined, <NoPage title="Not found" reason="The console has no such page" />, true];
  }
}

function NoPage({ title, reason }: { title: string; reason: string }): VNode {
  return (
    <Page title={title}>
      <Empty title={reason}>
        {can('read') || can('admin') ? (
          <a href={pageUrl.overview()}>Go to the start</a>
        ) : (
          'The console needs a key that can read.'
        )}
      </Empty>
    </Page>
  );
}

export function route(url: URL): Route {
  const [section, page, isAllowed = section && SECTIONS[section][1]()] = pageAt(url);
  return isAllowed
    ? [section, page]
    : [undefined, <NoPage title="Not for this key" reason="Your key cannot open this page" />];
}
