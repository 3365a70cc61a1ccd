// The verdict: what was acknowledged, held against what was stored and what the handlers were given.
import { MAX_RUN } from '../../src/redis/stores/deliveries/runs.js';
import { groupBy } from '../../src/support/objects.js';
import { terminalOf, textsOf } from '../../test/support/pushes.js';
import { groupProblems } from './group-ledger.js';

/** By the wall clock, which all processes share. */
export interface Span {
  from: number;
  to: number;
}

const KINDS = [
  'lost',
  'appliedTwice',
  'outOfOrder',
  'neverDelivered',
  'invented',
  'wrongEnding',
  'unlikeItsAgent',
  'sentTwice',
  'neverSent',
  'notReplayed',
  'wrongGroup',
  'wrongFile',
  'leaked',
  'wrongKey',
];
const PROGRESS = new Set(['task.submitted', 'task.working', 'artifact.updated']);

/**
 * A push with no 202 may be absent, or stored at any later time. It still may not be stored twice, nor before
 * a push that was acknowledged before it was sent.
 */
function checkNumbers(numbers, pushes, belongs, report) {
  const places = groupBy([...numbers.keys()], (place) => numbers[place]);
  for (const number of places.keys()) {
    if (!pushes[number] || !belongs(pushes[number])) report('invented', number);
  }
  let lastAcknowledgedPlace = -1;
  for (const [number, push] of pushes.entries()) {
    if (!belongs(push)) continue;
    const [place, again] = places.get(number) ?? [];
    if (place === undefined && push.acknowledged) report('lost', number);
    if (again !== undefined) report('appliedTwice', number);
    if (place < lastAcknowledgedPlace) report('outOfOrder', number);
    else if (place !== undefined && push.acknowledged) lastAcknowledgedPlace = place;
  }
}

const numbersIn = (parts = []) => parts.map(({ text }) => Number(text));

/** As the handlers note it. */
const textOf = ({ artifact, status }) =>
  (artifact ?? status?.message)?.parts
    .map(({ text }) => text)
    .join('')
    .slice(0, 100);

function numbersOf({ type, artifact, status }) {
  if (type === 'artifact.completed') return [];
  return numbersIn(type === 'artifact.updated' ? artifact.parts : status?.message?.parts);
}

/**
 * No event may be handed over before the one ahead of it is done. One may come again after later ones only within
 * a run, which holds nothing but progress before its last event.
 *
 * Handlers do not wait for replicas. So what they hear during a failover may come again, or be undone. Its id must then
 * never stand for other content, and the event that takes its place must be delivered too.
 */
function checkCalls(events, calls, { excuse, isInFailover }, report) {
  const isInRun = (seq, last) =>
    last - seq < MAX_RUN && events.slice(seq - 1, last - 1).every(({ type }) => PROGRESS.has(type));
  const done = new Set([0]);
  const undone = new Set();
  let furthest = 0;
  for (const { step, seq, id, pid, at, text } of calls) {
    const event = events[seq - 1];
    const isStored = event?.id === id;
    if (step === 'done') {
      (isStored ? done : undone).add(seq);
      continue;
    }
    const mayBeUndone = isInFailover(at);
    if (isStored ? text !== textOf(event) : !mayBeUndone) report('invented', seq);
    const isNext = done.has(seq - 1) || (mayBeUndone && undone.has(seq - 1));
    if (!isNext || (seq < furthest && !isInRun(seq, furthest) && !excuse(pid))) report('outOfOrder', seq);
    if (!mayBeUndone) furthest = Math.max(furthest, seq);
  }
  for (const { seq } of events) if (!done.has(seq)) report('neverDelivered', seq);
}

/** A replay that was asked for twice, since the first answer was lost, runs twice. So repeats are passed over. */
function checkReplay(events, calls, report) {
  const wanted = events.filter(({ type }) => type.startsWith('task.'));
  const reached = calls.reduce((count, { id }) => count + Number(id === wanted[count]?.id), 0);
  if (reached < wanted.length) report('notReplayed', wanted[reached].seq);
  return reached;
}

/** Whether a handler that joins the chunks only ever holds a beginning of the result. */
function joinsUp(events, result) {
  let held = '';
  return events.every(({ type, artifact, append }) => {
    if (type === 'artifact.updated') held = (append ? held : '') + textsOf({ artifacts: [artifact] }).out;
    return result.startsWith(held);
  });
}

/** A queued message reaches its agent, its group withdraws it, or the application is told that it may not have arrived. */
function isAccountedFor({ messageId, status, hasArrived, isWithdrawn }, calls) {
  if (isWithdrawn) return !hasArrived;
  if (status !== 'unknown') return status === 'answered' && hasArrived;
  return calls.some((call) => call.type === 'request.unknown' && call.messageId === messageId);
}

function differences(record, events, { status, texts, asks, isInOrder }) {
  const questions = events.filter(({ type }) => type === 'task.input-required').length;
  return [
    !record?.confirmed && 'not confirmed',
    record?.status.timestamp !== status.timestamp && 'another status',
    record && textsOf(record).out !== texts.join('') && 'another result',
    isInOrder && !joinsUp(events, texts.join('')) && 'chunks that do not join up',
    questions !== Number(asks) && `${questions} questions`,
  ].filter(Boolean);
}

/**
 * `tasks` holds `{ taskId, record, events }`, with the numbered `pushes` or with the agent's own `truth`.
 * `outlasted` has a subscriber's pid for each time that it was
 * frozen past its leases: no process can know that it was frozen between its look at a lease and the call
 * that follows, so each such freeze excuses one late repeat. `failovers` has the span of each.
 */
export function judge({
  tasks,
  calls,
  requests = [],
  replayed = [],
  outlasted = [],
  messageIds = [],
  failovers = [],
  groups = [],
  files = [],
  access = {},
}) {
  const findings = Object.fromEntries(KINDS.map((kind) => [kind, []]));
  const callsOf = groupBy(calls, ({ taskId }) => taskId);
  const replayedOf = groupBy(replayed, ({ taskId }) => taskId);
  const excuses = [...outlasted];
  const excuse = (pid) => excuses.includes(pid) && excuses.splice(excuses.indexOf(pid), 1);
  const isInFailover = (at: number): boolean =>
    failovers.some(({ from, to }: Span) => from <= at && at <= to);
  const counts = {
    acknowledged: 0,
    unacknowledged: 0,
    storedUnacknowledged: 0,
    events: 0,
    redeliveries: 0,
    replayed: 0,
    streamed: 0,
  };

  findings.sentTwice = [...groupBy(messageIds, (id) => id).values()].flatMap((copies) => copies.slice(1));
  findings.wrongGroup = groupProblems(groups, calls);
  findings.wrongFile = files
    .filter(({ read, sha256 }) => read !== sha256)
    .map(({ taskId, read }) => `${taskId}: ${read}`);
  findings.leaked = access.leaked ?? [];
  findings.wrongKey = access.wrongKey ?? [];
  findings.neverSent = requests
    .filter((request) => !isAccountedFor(request, calls))
    .map(({ messageId, status }) => `${messageId}: ${status}`);

  for (const { taskId, pushes = [], truth, record, events, isReplayed } of tasks) {
    const about = (what) => (kind, number) => findings[kind].push(`${taskId}: ${what} ${number}`);
    const logged = events.flatMap(numbersOf);
    const recorded = numbersIn(record?.artifacts.flatMap(({ parts }) => parts));
    const own = callsOf.get(taskId) ?? [];
    if (truth) {
      findings.unlikeItsAgent.push(...differences(record, events, truth).map((what) => `${taskId}: ${what}`));
    } else {
      checkNumbers(logged, pushes, () => true, about('in the events, push'));
      checkNumbers(recorded, pushes, ({ isPart }) => isPart, about('in the record, push'));
    }
    checkCalls(events, own, { excuse, isInFailover }, about('at the handler, event'));

    if (isReplayed) counts.replayed += checkReplay(events, replayedOf.get(taskId) ?? [], about('event'));

    const endings = terminalOf(events).length;
    if (endings !== 1 || record?.state !== (truth?.status.state ?? 'completed'))
      findings.wrongEnding.push(`${taskId}: ${record?.state}, with ${endings} terminal events`);

    for (const [number, { acknowledged }] of pushes.entries()) {
      counts[acknowledged ? 'acknowledged' : 'unacknowledged'] += 1;
      if (!acknowledged && logged.includes(number)) counts.storedUnacknowledged += 1;
    }
    const begun = own.filter(({ step }) => step === 'begun').map(({ seq }) => seq);
    counts.events += events.length;
    counts.streamed += events.filter(({ source }) => source === 'stream').length;
    counts.redeliveries += begun.length - new Set(begun).size;
  }
  return {
    findings,
    counts: {
      ...counts,
      heldAgainstAgent: tasks.filter(({ truth }) => truth).length,
      queued: requests.length,
      queuedUnknown: requests.filter(({ status }) => status === 'unknown').length,
      groups: groups.length,
      files: files.length,
      archivedFiles: files.filter(({ isArchived }) => isArchived).length,
      ...access.counts,
      lateRepeats: outlasted.length - excuses.length,
    },
  };
}

export const problemsIn = ({ findings }) =>
  Object.entries(findings).flatMap(([kind, found]) => found.map((where) => `${kind}: ${where}`));
