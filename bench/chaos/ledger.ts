// The verdict: what was acknowledged, held against what was stored and what the handlers were given.
import { groupBy } from '../../src/support/objects.js';
import { terminalOf, textsOf } from '../../test/support/pushes.js';

const KINDS = [
  'lost',
  'appliedTwice',
  'outOfOrder',
  'neverDelivered',
  'invented',
  'wrongEnding',
  'unlikeItsAgent',
  'sentTwice',
];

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

function numbersOf({ type, artifact, status }) {
  if (type === 'artifact.completed') return [];
  return numbersIn(type === 'artifact.updated' ? artifact.parts : status?.message?.parts);
}

/** An event may be handed over again, but not before the one ahead of it is done, nor after a later one has begun. */
function checkCalls(events, calls, excuse, report) {
  const done = new Set([0]);
  let furthest = 0;
  for (const { step, seq, id, pid } of calls) {
    if (step === 'done') {
      done.add(seq);
      continue;
    }
    if (events[seq - 1]?.id !== id) report('invented', seq);
    if (!done.has(seq - 1) || (seq < furthest && !excuse(pid))) report('outOfOrder', seq);
    furthest = Math.max(furthest, seq);
  }
  for (const { seq } of events) if (!done.has(seq)) report('neverDelivered', seq);
}

function differences(record, events, { status, texts, asks }) {
  const questions = events.filter(({ type }) => type === 'task.input-required').length;
  return [
    !record?.confirmed && 'not confirmed',
    record?.status.timestamp !== status.timestamp && 'another status',
    record && textsOf(record).out !== texts.join('') && 'another result',
    questions !== Number(asks) && `${questions} questions`,
  ].filter(Boolean);
}

/**
 * `tasks` holds `{ taskId, record, events }`, with the numbered `pushes` or with the agent's own `truth`.
 * `outlasted` has a subscriber's pid for each time that it was
 * frozen past its leases: no process can know that it was frozen between its look at a lease and the call
 * that follows, so each such freeze excuses one late repeat.
 */
export function judge({ tasks, calls, outlasted = [], messageIds = [] }) {
  const findings = Object.fromEntries(KINDS.map((kind) => [kind, []]));
  const callsOf = groupBy(calls, ({ taskId }) => taskId);
  const excuses = [...outlasted];
  const excuse = (pid) => excuses.includes(pid) && excuses.splice(excuses.indexOf(pid), 1);
  const counts = { acknowledged: 0, unacknowledged: 0, storedUnacknowledged: 0, events: 0, redeliveries: 0 };

  findings.sentTwice = messageIds.filter((id, index) => messageIds.indexOf(id) !== index);

  for (const { taskId, pushes = [], truth, record, events } of tasks) {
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
    checkCalls(events, own, excuse, about('at the handler, event'));

    const endings = terminalOf(events).length;
    if (endings !== 1 || record?.state !== 'completed')
      findings.wrongEnding.push(`${taskId}: ${record?.state}, with ${endings} terminal events`);

    for (const [number, { acknowledged }] of pushes.entries()) {
      counts[acknowledged ? 'acknowledged' : 'unacknowledged'] += 1;
      if (!acknowledged && logged.includes(number)) counts.storedUnacknowledged += 1;
    }
    const begun = own.filter(({ step }) => step === 'begun').map(({ seq }) => seq);
    counts.events += events.length;
    counts.redeliveries += begun.length - new Set(begun).size;
  }
  return {
    findings,
    counts: {
      ...counts,
      heldAgainstAgent: tasks.filter(({ truth }) => truth).length,
      lateRepeats: outlasted.length - excuses.length,
    },
  };
}

export const problemsIn = ({ findings }) =>
  Object.entries(findings).flatMap(([kind, found]) => found.map((where) => `${kind}: ${where}`));
