import { Archive } from '../support/archive.js';
import type { Database } from './connection/database.js';
import { Queues } from './queue/queues.js';
import { AgentStore } from './stores/agents.js';
import { BreakerStore } from './stores/breakers.js';
import { DeadLetterStore } from './stores/deliveries/dead-letters.js';
import { Deliveries } from './stores/deliveries/deliveries.js';
import { HealthStore } from './stores/deliveries/health.js';
import { Replays } from './stores/deliveries/replays.js';
import { SubscriberStore } from './stores/deliveries/subscribers.js';
import { Documents } from './stores/documents.js';
import { HabitStore } from './stores/habits.js';
import { Meta } from './stores/meta.js';
import { Counters } from './stores/notifications/counters.js';
import { NotificationLog } from './stores/notifications/log.js';
import { Processes } from './stores/processes.js';
import { RequestStore, type SendGate } from './stores/requests.js';
import { DueSets } from './stores/schedule/due-sets.js';
import { Schedule } from './stores/schedule/schedule.js';
import { Server } from './stores/server.js';
import { ArchivedPacks } from './stores/subjects/archived.js';
import { Contents } from './stores/subjects/contents.js';
import { Feed } from './stores/subjects/feed.js';
import { Packs } from './stores/subjects/packs.js';
import { Subjects } from './stores/subjects/subjects.js';
import { TaskIndex } from './stores/subjects/task-index.js';
import { WebhookStore } from './stores/webhooks.js';

/** Everything that the inbox keeps in Redis. */
export class Store {
  readonly agents: AgentStore;
  readonly breakers: BreakerStore;
  readonly habits: HabitStore;
  /** Tasks' own credentials, encrypted. */
  readonly access: Documents<string>;
  readonly sendGates: Documents<SendGate>;
  readonly webhooks: WebhookStore;
  readonly requests: RequestStore;
  readonly subscribers: SubscriberStore;
  readonly queues: Queues;
  readonly subjects: Subjects;
  readonly contents: Contents;
  readonly packs: Packs;
  readonly archived: ArchivedPacks;
  readonly taskIndex: TaskIndex;
  readonly schedule: Schedule;
  readonly deliveries: Deliveries;
  readonly deadLetters: DeadLetterStore;
  readonly replays: Replays;
  readonly health: HealthStore;
  readonly feed: Feed;
  readonly notifications: NotificationLog;
  readonly counters: Counters;
  readonly dueSets: DueSets;
  readonly processes: Processes;
  readonly meta: Meta;
  readonly server: Server;

  constructor(
    readonly db: Database,
    archive: Archive,
  ) {
    this.dueSets = new DueSets(db);
    this.processes = new Processes(db);
    this.meta = new Meta(db);
    this.server = new Server(db);
    this.agents = new AgentStore(db);
    this.breakers = new BreakerStore(db);
    this.habits = new HabitStore(db);
    this.access = new Documents(db, db.registry.access());
    this.sendGates = new Documents(db, db.registry.sendGates());
    this.webhooks = new WebhookStore(db);
    this.requests = new RequestStore(db);
    this.subscribers = new SubscriberStore(db, this.processes);
    this.queues = new Queues(db);
    this.packs = new Packs(db, archive);
    this.archived = new ArchivedPacks(db, archive);
    this.contents = new Contents(db, this.packs);
    this.subjects = new Subjects(db, this.contents);
    this.taskIndex = new TaskIndex(db);
    this.schedule = new Schedule(db);
    this.deliveries = new Deliveries(db);
    this.deadLetters = new DeadLetterStore(db);
    this.replays = new Replays(db);
    this.health = new HealthStore(db);
    this.feed = new Feed(db);
    this.notifications = new NotificationLog(db);
    this.counters = new Counters(db);
  }
}
