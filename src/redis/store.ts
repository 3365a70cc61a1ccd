import type { Archive } from '../support/archive.js';
import type { Database } from './connection/database.js';
import { Queues } from './queue/queues.js';
import { AgentStore } from './stores/agents.js';
import { AuditStore } from './stores/audit.js';
import { BreakerStore } from './stores/breakers.js';
import { DeadLetterStore } from './stores/deliveries/dead-letters.js';
import { Deliveries } from './stores/deliveries/deliveries.js';
import { HealthStore } from './stores/deliveries/health.js';
import { Replays } from './stores/deliveries/replays.js';
import { SubscriberStore } from './stores/deliveries/subscribers.js';
import { Documents } from './stores/documents.js';
import { GroupStore } from './stores/groups.js';
import { HabitStore } from './stores/habits.js';
import { KeyStore } from './stores/keys.js';
import { Meta } from './stores/meta.js';
import { Counters } from './stores/notifications/counters.js';
import { NotificationLog } from './stores/notifications/log.js';
import { Processes } from './stores/processes.js';
import { RequestStore, type SendCount } from './stores/requests.js';
import { DueSets } from './stores/schedule/due-sets.js';
import { Schedule } from './stores/schedule/schedule.js';
import { Server } from './stores/server.js';
import { ArchivedPacks } from './stores/subjects/archived.js';
import { Contents } from './stores/subjects/contents.js';
import { Feed } from './stores/subjects/feed.js';
import { FileStore } from './stores/subjects/files.js';
import { Packs } from './stores/subjects/packs.js';
import { Subjects } from './stores/subjects/subjects.js';
import { TaskIndex } from './stores/subjects/task-index.js';
import { WebhookStore } from './stores/webhooks.js';

/** Everything that the inbox keeps in Redis. */
export type Store = ReturnType<typeof createStore>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- `Store` is inferred from this list.
export function createStore(db: Database, archive: Archive) {
  const dueSets = new DueSets(db);
  const processes = new Processes(db);
  const packs = new Packs(db, archive);
  const contents = new Contents(db, packs);
  const archived = new ArchivedPacks(db, archive);
  return {
    db,
    dueSets,
    processes,
    packs,
    contents,
    agents: new AgentStore(db),
    breakers: new BreakerStore(db),
    habits: new HabitStore(db),
    /** Tasks' own credentials, encrypted. */
    access: new Documents<string>(db, db.registry.access()),
    sendCounts: new Documents<SendCount>(db, db.registry.sendCounts()),
    webhooks: new WebhookStore(db),
    requests: new RequestStore(db),
    groups: new GroupStore(db),
    keys: new KeyStore(db),
    audit: new AuditStore(db),
    subscribers: new SubscriberStore(db, processes),
    queues: new Queues(db),
    subjects: new Subjects(db, contents),
    archived,
    files: new FileStore(db, archive, archived),
    taskIndex: new TaskIndex(db),
    schedule: new Schedule(db, dueSets),
    deliveries: new Deliveries(db),
    deadLetters: new DeadLetterStore(db),
    replays: new Replays(db),
    health: new HealthStore(db),
    feed: new Feed(db),
    notifications: new NotificationLog(db),
    counters: new Counters(db),
    meta: new Meta(db),
    server: new Server(db),
  };
}
