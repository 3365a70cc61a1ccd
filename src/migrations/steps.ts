// The steps from formats 1 and 2 to format 3, in order. The registry is finished before any partition is begun.
import type { PartitionKeys, RegistryKeys } from '../redis/connection/keys.js';
import * as deliveries from './deliveries.js';
import * as registry from './registry.js';
import { forEvery, type Step } from './step.js';
import * as subjects from './subjects.js';

export const REGISTRY_STEPS: Step<RegistryKeys>[] = [
  { name: 'outcomes-since', onlyAfterFormat1: true, run: registry.dateOutcomes },
  { name: 'registry-indexes', onlyAfterFormat1: true, run: registry.indexRegistry },
  { name: 'holds', run: registry.convertHolds },
  { name: 'health', run: registry.convertHealth },
  { name: 'send-gates', run: registry.trimSendCounts },
  { name: 'due-work', run: registry.listDueWork },
  { name: 'request-counts', run: registry.countRequests },
];

export const PARTITION_STEPS: Step<PartitionKeys>[] = [
  // This frees memory, so it comes first.
  { name: 'artifacts', onlyAfterFormat1: true, run: forEvery('task', subjects.moveArtifacts) },
  { name: 'task-logs', onlyAfterFormat1: true, run: forEvery('task', subjects.shortenLog) },
  { name: 'task-indexes', onlyAfterFormat1: true, run: forEvery('task', subjects.countAndIndex) },
  { name: 'taskless', onlyAfterFormat1: true, run: subjects.listTaskless },
  { name: 'taskless-logs', onlyAfterFormat1: true, run: forEvery('taskless', subjects.shortenLog) },
  { name: 'taskless-indexes', onlyAfterFormat1: true, run: forEvery('taskless', subjects.countAndIndex) },
  { name: 'feed', onlyAfterFormat1: true, run: subjects.markTrimmedFeed },
  { name: 'replay-stubs', onlyAfterFormat1: true, run: deliveries.stubReplays },
  { name: 'confirming', run: subjects.relistConfirming },
  { name: 'message-expiry', run: forEvery('taskless', subjects.expireByFirstMessage) },
  { name: 'filters', run: deliveries.encodeFilters },
  { name: 'skipped-events', run: deliveries.markSkippedEvents },
  { name: 'stray-attempts', run: deliveries.dropStrayAttempts },
  { name: 'lanes', run: deliveries.convertLanes },
  { name: 'open-task-indexes', run: forEvery('task', subjects.indexOpenTask) },
];
