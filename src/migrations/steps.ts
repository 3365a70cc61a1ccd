// The steps from formats 1 and 2 to format 3, in order. The registry is finished before any partition is begun.
import type { PartitionKeys, RegistryKeys } from '../redis/connection/keys.js';
import {
  convertLanes,
  dropStrayAttempts,
  encodeFilters,
  markSkippedEvents,
  stubReplays,
} from './deliveries.js';
import {
  convertHealth,
  convertHolds,
  dateOutcomes,
  indexRegistry,
  listDueWork,
  trimSendGates,
} from './registry.js';
import type { Step } from './step.js';
import {
  countAndIndex,
  expireByFirstMessage,
  listTaskless,
  markTrimmedFeed,
  moveArtifacts,
  relistConfirming,
  shortenLog,
  forEvery,
} from './subjects.js';

export const REGISTRY_STEPS: Step<RegistryKeys>[] = [
  { name: 'outcomes-since', onlyAfterFormat1: true, run: dateOutcomes },
  { name: 'registry-indexes', onlyAfterFormat1: true, run: indexRegistry },
  { name: 'holds', run: convertHolds },
  { name: 'health', run: convertHealth },
  { name: 'send-gates', run: trimSendGates },
  { name: 'due-work', run: listDueWork },
];

export const PARTITION_STEPS: Step<PartitionKeys>[] = [
  // This frees memory, so it comes first.
  { name: 'artifacts', onlyAfterFormat1: true, run: forEvery('task', moveArtifacts) },
  { name: 'task-logs', onlyAfterFormat1: true, run: forEvery('task', shortenLog) },
  { name: 'task-indexes', onlyAfterFormat1: true, run: forEvery('task', countAndIndex) },
  { name: 'taskless', onlyAfterFormat1: true, run: listTaskless },
  { name: 'taskless-logs', onlyAfterFormat1: true, run: forEvery('taskless', shortenLog) },
  { name: 'taskless-indexes', onlyAfterFormat1: true, run: forEvery('taskless', countAndIndex) },
  { name: 'feed', onlyAfterFormat1: true, run: markTrimmedFeed },
  { name: 'replay-stubs', onlyAfterFormat1: true, run: stubReplays },
  { name: 'confirming', run: relistConfirming },
  { name: 'message-expiry', run: forEvery('taskless', expireByFirstMessage) },
  { name: 'filters', run: encodeFilters },
  { name: 'skipped-events', run: markSkippedEvents },
  { name: 'stray-attempts', run: dropStrayAttempts },
  { name: 'lanes', run: convertLanes },
];
