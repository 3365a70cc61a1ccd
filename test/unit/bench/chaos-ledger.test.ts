import { expect, test } from '@jest/globals';
import { judge, problemsIn } from '../../../bench/chaos/ledger.js';

const partsOf = (numbers) => numbers.map((number) => ({ text: String(number) }));
const call = (step, seq, pid = 1) => ({ step, seq, pid, taskId: 't', id: `e${seq}` });
const handled = (seqs, pid?) => seqs.flatMap((seq) => [call('begun', seq, pid), call('done', seq, pid)]);

/** A task of the chunks 0 to 2 and the end, 3. Each option doctors one thing. */
function verdictOn({ logged = [0, 1, 2, 3], recorded, unacknowledged = [], calls, ...rest } = {}) {
  const pushes = [0, 1, 2, 3].map((each) => ({
    isPart: each < 3,
    acknowledged: !unacknowledged.includes(each),
  }));
  const events = logged.map((number, index) => ({
    id: `e${index + 1}`,
    seq: index + 1,
    ...(number === 3
      ? { type: 'task.completed', status: { message: { parts: partsOf([3]) } } }
      : { type: 'artifact.updated', artifact: { parts: partsOf([number]) } }),
  }));
  const parts = partsOf(recorded ?? logged.filter((number) => number !== 3));
  const record = { state: 'completed', artifacts: [{ parts }] };
  const tasks = [{ taskId: 't', pushes, events, record, isReplayed: 'replayed' in rest }];
  const heard = (calls ?? handled(events.map(({ seq }) => seq))).map((each) => ({
    text: String(logged[each.seq - 1]),
    ...each,
  }));
  return judge({ tasks, calls: heard, ...rest });
}

/** The end is the third event, so no run holds both it and the fourth. */
const LATE_END = { logged: [0, 1, 3, 2], unacknowledged: [2] };
const LATE_REPEAT = [...handled([1, 2, 3, 4]), ...handled([3], 7)];
const failovers = [{ from: 10, to: 20 }];
const heardAt = (at, calls, fields?) => calls.map((each) => ({ ...each, at, ...fields }));
/** Events that a failover has undone, and whose places others have taken. */
const undone = (at, seqs) => heardAt(at, handled(seqs), { id: 'undone' });
const rewound = (at) => [...handled([1, 2]), ...heardAt(at, handled([3, 4])), ...handled([3, 4])];
const UNKNOWN = [{ messageId: 'm', status: 'unknown' }];

test.each([
  ['a faultless task', {}],
  ['an unacknowledged push that is absent', { logged: [0, 2, 3], unacknowledged: [1] }],
  ['an unacknowledged push that was stored late', { logged: [0, 2, 3, 1], unacknowledged: [1] }],
  ['a redelivery', { calls: [call('begun', 1), ...handled([1, 2, 2, 3, 4])] }],
  ['a run that comes again', { calls: handled([1, 2, 3, 4, 2, 3, 4]) }],
  ['one late repeat by a process that was frozen', { ...LATE_END, calls: LATE_REPEAT, outlasted: [7] }],
  [
    'events that a failover undid',
    { failovers, calls: [...handled([1]), ...undone(15, [2, 3]), ...handled([2, 3, 4])] },
  ],
  ['events that a failover brought again', { ...LATE_END, failovers, calls: rewound(15) }],
  ['a file that reads as it was made', { files: [{ sha256: 'a', read: 'a' }] }],
  ['a message that its group withdrew', { requests: [{ status: 'failed', isWithdrawn: true }] }],
  ['a replay', { replayed: [call('done', 4)] }],
  [
    'an open outcome that was told',
    { requests: UNKNOWN, calls: [...handled([1, 2, 3, 4]), { type: 'request.unknown', messageId: 'm' }] },
  ],
])('the ledger passes %s', (_name, doctored) => {
  expect(problemsIn(verdictOn(doctored))).toEqual([]);
});

test.each([
  ['a push that is in no event', { logged: [0, 2, 3], recorded: [0, 1, 2] }, ['lost']],
  ['a chunk that the record lacks', { recorded: [0, 2] }, ['lost']],
  ['a doubled chunk', { recorded: [0, 1, 1, 2] }, ['appliedTwice']],
  ['a doubled unacknowledged push', { logged: [0, 1, 2, 1, 3], unacknowledged: [1] }, ['appliedTwice']],
  ['swapped pushes', { logged: [0, 2, 1, 3] }, ['outOfOrder']],
  ['an unacknowledged push ahead of its turn', { logged: [0, 2, 1, 3], unacknowledged: [2] }, ['outOfOrder']],
  ['a push that nobody sent', { logged: [0, 1, 2, 9, 3] }, ['invented']],
  ['two terminal events', { logged: [0, 1, 2, 3, 3] }, ['appliedTwice', 'wrongEnding']],
  ['no terminal event', { logged: [0, 1, 2] }, ['lost', 'wrongEnding']],
  ['a handler that never finished', { calls: [...handled([1, 2, 3]), call('begun', 4)] }, ['neverDelivered']],
  ['swapped deliveries', { calls: handled([1, 3, 2, 4]) }, ['outOfOrder']],
  [
    'a changed event id',
    { calls: [...handled([1, 2, 3, 4]), { ...call('begun', 4), id: 'x' }] },
    ['invented'],
  ],
  ['a late repeat with no freeze', { ...LATE_END, calls: LATE_REPEAT, outlasted: [8] }, ['outOfOrder']],
  [
    'an event that was undone outside a failover',
    { failovers, calls: [...undone(25, [1]), ...handled([1, 2, 3, 4])] },
    ['invented'],
  ],
  [
    'events that came again outside a failover',
    { ...LATE_END, failovers, calls: rewound(5) },
    ['outOfOrder'],
  ],
  [
    'a failover that went back to before its beginning',
    { ...LATE_END, failovers, calls: [...handled([1, 2, 3, 4]), ...heardAt(15, handled([3]))] },
    ['outOfOrder'],
  ],
  [
    'an undone event whose successor never came',
    { failovers, calls: [...handled([1, 2, 3]), ...undone(15, [4])] },
    ['neverDelivered'],
  ],
  [
    'an id that stood for other content',
    { failovers, calls: [...heardAt(15, handled([1]), { text: '9' }), ...handled([1, 2, 3, 4])] },
    ['invented'],
  ],
  ['a file with other bytes', { files: [{ sha256: 'a', read: 'b' }] }, ['wrongFile']],
  [
    'a withdrawn message that arrived',
    { requests: [{ isWithdrawn: true, hasArrived: true }] },
    ['neverSent'],
  ],
  ['what customers saw', { access: { leaked: ['a task'], wrongKey: ['a key'] } }, ['leaked', 'wrongKey']],
  ['a replay that left an event out', { replayed: [] }, ['notReplayed']],
  ['an open outcome that was not told', { requests: UNKNOWN }, ['neverSent']],
  [
    'a message that its agent never got',
    { requests: [{ status: 'answered', hasArrived: false }] },
    ['neverSent'],
  ],
  ['a message that was sent twice', { messageIds: ['m', 'm'] }, ['sentTwice']],
  [
    'two late repeats for one freeze',
    { ...LATE_END, calls: [...LATE_REPEAT, ...handled([3], 7)], outlasted: [7] },
    ['outOfOrder'],
  ],
])('the ledger fails %s', (_name, doctored, kinds) => {
  const { findings } = verdictOn(doctored);
  expect(Object.keys(findings).filter((kind) => findings[kind].length > 0)).toEqual(kinds);
});

test('the ledger counts redeliveries, and unacknowledged pushes that were stored', () => {
  const { counts } = verdictOn({ unacknowledged: [1], calls: handled([1, 1, 2, 3, 4]) });
  expect(counts).toMatchObject({ acknowledged: 3, storedUnacknowledged: 1, redeliveries: 1 });
});

const ending = (fields?, id = 'g1') => ({
  step: 'done',
  id,
  group: { name: 'g', state: 'failed', members: ['failed', 'open'], ...fields },
});
const FAILED = { outcome: 'failed', atAgent: 'failed' };

/** A group that fails with its first member, and cancels its second. */
function groupVerdict({ calls = [ending()], ...doctored }) {
  const group = {
    name: 'g',
    jobs: [{ ends: 'failed' }, { ends: 'never' }],
    group: { until: 'all', cancelRest: true },
    state: 'failed',
    members: [FAILED, { outcome: 'canceled', atAgent: 'canceled' }],
    ...doctored,
  };
  return judge({ tasks: [], calls, groups: [group] }).findings.wrongGroup;
}

test.each([
  [{}, []],
  [{ calls: [ending(), ending()] }, []],
  [{ members: [FAILED, { outcome: 'canceled' }] }, []],
  [{ state: 'open' }, ['g: is open, not failed']],
  [{ calls: [] }, ['g: its ending was never delivered']],
  [{ calls: [ending(), ending({}, 'g2')] }, ['g: has 2 ids for its ending']],
  [{ calls: [ending({ state: 'completed' })] }, ['g: a handler heard of another state than failed']],
  [{ calls: [ending({ members: ['open', 'open'] })] }, ['g: ended before its members did']],
  [
    { members: [FAILED, { outcome: 'open', atAgent: 'working' }] },
    ['g: member 1 is open, and working at its agent'],
  ],
])('the ledger judges a group with %j', (doctored, problems) => {
  expect(groupVerdict(doctored)).toEqual(problems);
});
