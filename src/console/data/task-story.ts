import type { AgentRecord } from '../../agents/types.js';
import type { DeliveryProgress } from '../../subscribers/types.js';
import type { InboxEvent } from '../../tasks/events.js';
import type { NotificationRecord, SentRequest, TaskRecord } from '../../tasks/records.js';
import { get, getAll, getPage, hasCode, path } from './api.js';
import { seesAll } from './caller.js';
import { refresh } from './live.js';

const PAGES_PER_LOAD = 20;

interface EventLog {
  items: InboxEvent[];
  /** The last page that was read, where the next read starts, and how many events come before it. */
  cursor?: string;
  offset: number;
  hasMore: boolean;
}

/** All that the inbox knows of one task. */
export interface TaskStory {
  task: TaskRecord;
  events: EventLog;
  requests: SentRequest[];
  /** Oldest first. */
  notifications: NotificationRecord[];
  deliveries: DeliveryProgress[];
  /** Whether its agent has an address. */
  canCall: boolean;
  version: string;
}

export const taskPath = ({ agent, taskId }: { agent: string; taskId: string }): string =>
  path`/agents/${agent}/tasks/${taskId}`;

export const addressOfAgent = ({ url, endpoint }: AgentRecord): string | undefined => endpoint?.url ?? url;

/** Given a record without content, changes whenever the content may have. */
export const versionOf = (task: TaskRecord): string => JSON.stringify(task);

async function readOn(url: string, known?: EventLog): Promise<EventLog> {
  let { items = [], cursor, offset = 0 } = known ?? {};
  for (let pages = 0; pages < PAGES_PER_LOAD; pages += 1) {
    const page = await getPage<InboxEvent>(`${url}/events`, { content: false, limit: 1000, cursor });
    items = items.slice(0, offset).concat(page.items);
    if (!page.nextCursor) return { items, cursor, offset, hasMore: false };
    [cursor, offset] = [page.nextCursor, items.length];
  }
  // Shows what there is, and comes back for the rest.
  refresh();
  return { items, cursor, offset, hasMore: true };
}

async function canCall(agent: string): Promise<boolean> {
  // A limited key cannot know, and hears of it if a call fails.
  if (!seesAll()) return true;
  try {
    return addressOfAgent(await get<AgentRecord>(path`/agents/${agent}`)) !== undefined;
  } catch (error) {
    // Tasks outlive their agent.
    if (hasCode(error, 'not_found')) return false;
    throw error;
  }
}

/** Without the archive, a task's head can still be shown. */
function headOnly(task: TaskRecord, error: unknown): TaskStory {
  if (!hasCode(error, 'archive_unavailable') && !hasCode(error, 'archive_damaged')) throw error;
  const { code, message } = error as NonNullable<TaskRecord['contentError']>;
  const nothing = { requests: [], notifications: [], deliveries: [], canCall: false, version: '' };
  return {
    ...nothing,
    task: { ...task, contentError: { code, message } },
    events: { items: [], offset: 0, hasMore: false },
  };
}

export async function loadStory(agent: string, taskId: string, last?: TaskStory): Promise<TaskStory> {
  const head = await get<TaskRecord>(taskPath({ agent, taskId }), { content: false });
  return loadRest(head, last).catch((error: unknown) => headOnly(head, error));
}

/** Content and events, which can be large, are read again only when the task has changed. */
async function loadRest(head: TaskRecord, last?: TaskStory): Promise<TaskStory> {
  const { agent, taskId } = head;
  const [url, version] = [taskPath(head), versionOf(head)];
  const same = last?.version === version ? last : undefined;
  const [task, events, requests, notifications, deliveries, callable] = await Promise.all([
    same?.task ?? get<TaskRecord>(url),
    same && !same.events.hasMore ? same.events : readOn(url, last?.events),
    getAll<SentRequest>(`${url}/requests`),
    seesAll() ? getAll<NotificationRecord>('/notifications', { agent, taskId, source: 'all' }) : [],
    seesAll() ? getAll<DeliveryProgress>(`${url}/deliveries`) : [],
    canCall(agent),
  ]);
  return {
    task,
    events,
    requests,
    notifications: notifications.reverse(),
    deliveries,
    canCall: callable,
    version,
  };
}
