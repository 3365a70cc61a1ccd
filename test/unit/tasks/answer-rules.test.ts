import { describe, expect, test } from '@jest/globals';
import { parseUpdate } from '../../../src/protocol/parse.js';
import { newArrival } from '../../../src/tasks/arrival.js';
import { fetchStart } from '../../../src/tasks/head.js';
import { Model, pushed } from '../../support/model.js';
import {
  artifact,
  chunk,
  said,
  snapshot,
  status,
  terminalOf,
  textsOf,
  typesOf,
} from '../../support/pushes.js';
import { joiner } from '../../support/words.js';
import fc from 'fast-check';

const fetchable = () => new Model({ url: 'http://agent' });
const questionsOf = ({ events }) => events.filter(({ type }) => type === 'task.input-required');
/** A `second` that lies this far from the present. */
const fromNow = (seconds) => (Date.now() - Date.UTC(2026, 0, 1)) / 1000 + seconds;
const stamped = { second: 2, text: 'Which?', messageId: 'q' };

describe('one question in several forms', () => {
  test.each([
    ['its timestamp', { text: 'Which?', messageId: 'q' }],
    ['its message', { second: 2 }],
    ['both', {}],
  ])('a form without %s is the same question, whichever comes first', (_, poorer) => {
    for (const forms of [
      [stamped, poorer],
      [poorer, stamped],
    ]) {
      const model = fetchable();
      model.respond(snapshot('t', 'input-required', forms[0]));
      model.poll(snapshot('t', 'input-required', forms[1]));
      expect(questionsOf(model)).toHaveLength(1);
      expect(model.task.status).toEqual(parseUpdate(status('t', 'input-required', stamped)).status);
    }
  });

  test('the same unstamped question after an accepted reply is a new one, but its echo is not', () => {
    const model = fetchable();
    const asking = snapshot('t', 'input-required', { text: 'Which?' });
    model.respond(asking);
    model.reply('r');
    model.poll(asking);
    model.respond(asking, 1, 'r');
    expect([questionsOf(model).length, model.head.task.polling.at - model.now]).toEqual([1, 500]);
    model.poll(asking);
    expect(questionsOf(model)).toHaveLength(2);
  });

  test('a fetch does not reopen a stamped question that was answered', () => {
    const model = fetchable();
    model.push(status('t', 'input-required', stamped));
    model.reply('r');
    model.push(status('t', 'working'));
    expect(model.poll(snapshot('t', 'input-required', { second: 2 }))).toBe('duplicate');
  });
});

test('a timestamp from the future hides no later question, even with no agent to ask', () => {
  const model = new Model();
  model.push(
    status('t', 'working', { second: fromNow(3600) }),
    status('t', 'input-required', { second: fromNow(0) }),
  );
  expect(model.task.state).toBe('input-required');
});

test('an agent whose clock is always ahead still has its pushes put in order', () => {
  const verdicts = new Model().push(
    status('t', 'input-required', { second: fromNow(3600) }),
    status('t', 'working', { second: fromNow(3599) }),
  );
  expect(verdicts).toEqual(['applied', 'stale']);
});

test('a question that looks old has the task fetched, and the fetch wins', () => {
  const model = fetchable();
  model.push(status('t', 'working', { second: 9 }), status('t', 'input-required', stamped));
  expect(model.head.task.polling.at - model.now).toBe(500);
  expect(model.poll(snapshot('t', 'input-required', stamped))).toBe('applied');
});

test('the wait for confirmation counts from the first try, and ends after 15 minutes without one', () => {
  const model = fetchable();
  model.push(status('t', 'completed'));
  model.tickAfter(899_999);
  expect(model.events).toEqual([]);
  model.tickAfter(1);
  expect([typesOf(model.events), model.task.fetchError.code]).toEqual([
    ['task.completed'],
    'fetch_not_tried',
  ]);
});

test('a task that cannot be fetched is blocked once, tried rarely, and freed by an answer', () => {
  const model = fetchable();
  const refuse = () =>
    model.notice('fetch-failed', { code: 'agent_unauthorized', reason: '401', lasting: true });
  model.push(status('t', 'working'));
  refuse();
  refuse();
  expect(typesOf(model.events)).toEqual(['task.working', 'task.blocked']);
  expect(model.head.task.polling.at - model.now).toBe(600_000);
  model.poll(snapshot('t', 'working'));
  expect([model.task.fetchError, model.head.task.polling.at - model.now]).toEqual([undefined, 10_000]);
});

test('the message of a status with an unknown state is kept', () => {
  const model = new Model();
  const odd = status('t', 'pondering', { text: 'Hm' });
  expect(model.push(status('t', 'working'), odd, odd)).toEqual(['applied', 'applied', 'stale']);
  expect(model.task).toMatchObject({ state: 'working', status: { message: { parts: [{ text: 'Hm' }] } } });
});

describe('with pushes, responses and fetches together', () => {
  const CLOCKS = {
    rising: (step) => step,
    equal: () => 1,
    missing: () => undefined,
    ahead: (step) => fromNow(3600) + step,
    'ahead once': (step) => (step === 0 ? fromNow(3600) : step),
  };
  /** What each source leaves out. */
  const form = fc.record({ time: fc.boolean(), message: fc.boolean(), content: fc.boolean() });
  const scenario = fc.record({
    questions: fc.nat(3),
    clock: fc.constantFrom(...Object.keys(CLOCKS)),
    forms: fc.record({ response: form, poll: form }),
    dice: fc.infiniteStream(fc.noBias(fc.nat(99))),
  });

  /**
   * An agent works, asks, works and so on, and ends with a result. Its pushes are lost, doubled and late, and
   * answers to calls are late. Each question is replied to as soon as the inbox shows it.
   */
  function play({ questions, clock, forms, dice }) {
    const roll = () => dice.next().value;
    const model = fetchable();
    const statuses = Array.from({ length: 2 * questions + 2 }, (_, step) => {
      const state = step % 2 === 0 ? 'working' : step > 2 * questions ? 'completed' : 'input-required';
      return {
        state,
        second: CLOCKS[clock](step),
        ...(step % 2 === 1 && { text: `Step ${step}`, messageId: `m${step}` }),
      };
    });
    let step = 0;
    const inFlight = [];
    const seenAs = (source) => {
      const { state, second, ...message } = statuses[step];
      const { time = true, message: hasMessage = true, content = true } = forms[source] ?? {};
      const result = state === 'completed' &&
        content && { artifacts: { out: ['result'] }, history: [said('Go', 'h')] };
      return snapshot('t', state, { ...(time && { second }), ...(hasMessage && message), ...result });
    };
    const answer = (source, fields) => ({
      ...newArrival('a', source, parseUpdate(seenAs(source))),
      ...fields,
    });
    const push = () => {
      for (let copies = roll() % 3; copies > 0; copies -= 1) inFlight.push(pushed(seenAs('push')));
    };
    const advance = () => ((step += 1), push());
    const held = { text: undefined, message: undefined };
    const land = (arrival) => {
      model.apply(arrival);
      if (!model.task?.endedAt) return;
      const now = { text: textsOf(model.task).out, message: model.task.status.message };
      expect(now).toEqual({ text: held.text ?? now.text, message: held.message ?? now.message });
      Object.assign(held, now);
    };

    push();
    inFlight.push(answer('response', { sinceSeq: 0 }));
    for (let turn = 0; inFlight.length > 0 || !model.task?.endedAt; turn += 1) {
      if (turn > 2000) throw new Error('The task never ends');
      const move = roll();
      if (move < 20 && statuses[step].state === 'working') advance();
      else if (move < 40 && model.head && !model.task.endedAt) {
        // One fetch at a time, as the schedule has it.
        if (!inFlight.some(({ source }) => source === 'poll'))
          inFlight.push(answer('poll', fetchStart(model.head)));
      } else if (move < 60 && model.task?.openQuestion) {
        if (statuses[step].state !== 'input-required') throw new Error('An answered question is open again');
        const [replyId, sinceSeq] = [`reply-${step}`, model.head.task.statusSeq];
        model.reply(replyId);
        advance();
        inFlight.push(answer('response', { replyId, sinceSeq }));
      } else if (inFlight.length > 0) {
        // Without any stamp in common, a late push of an answered question cannot be known again.
        const isBlind = !Object.values(forms).every(({ message }) => message);
        const first = inFlight.findIndex(({ source }) => source === 'push');
        const index = roll() % inFlight.length;
        land(inFlight.splice(isBlind && first >= 0 ? first : index, 1)[0]);
      }
    }
    land(answer('poll', { ...fetchStart(model.head), confirmingMs: 0 }));
    return model;
  }

  test('each question has one event, the task has one end, and no poorer answer takes content away', () => {
    fc.assert(
      fc.property(scenario, (given) => {
        // Nothing tells two questions of one instant apart if their messages are left out.
        fc.pre(given.clock !== 'equal' || given.forms.poll.message);
        const model = play(given);
        expect(questionsOf(model)).toHaveLength(given.questions);
        expect(typesOf(terminalOf(model.events))).toEqual(['task.completed']);
      }),
      { seed: 5, numRuns: 200 },
    );
  });
});

test('through cut, doubled and late streams, beside pushes and polls, the events only ever add up to a prefix', () => {
  const words = ['a ', 'b ', 'b ', 'c ', 'b ', 'd '];
  const moves = fc.array(fc.tuple(fc.constantFrom('say', 'open', 'cut', 'poll', 'land', 'land'), fc.nat(9)), {
    maxLength: 40,
    size: 'max',
  });
  const property = fc.property(moves, fc.boolean(), fc.boolean(), (steps, hasPushes, mergesText) => {
    const model = fetchable();
    const following = { push: { mode: 'inline' }, unproven: true, stream: true };
    const from = (source, body, fields?) => ({ ...newArrival('a', source, parseUpdate(body)), ...fields });
    model.apply(from('response', snapshot('t', 'working'), { following }));
    const told = [];
    const whole = (state) =>
      snapshot('t', state, {
        artifacts: told.length > 0 ? { out: mergesText ? [told.join('')] : told } : {},
      });
    // Each source keeps its own order, and none keeps step with another.
    const pushes = [];
    const [lines, streams] = [[pushes], []];
    const say = () => {
      const [offset, body] = [
        told.join('').length,
        chunk('t', words[told.length], { append: told.length > 0 }),
      ];
      told.push(words[told.length]);
      for (const stream of streams) stream.push(from('stream', body, { offset }));
      if (hasPushes) pushes.push(pushed(body));
    };
    for (const [move, index] of steps) {
      if (move === 'say' && told.length < words.length) say();
      if (move === 'open' || move === 'poll')
        lines.push([from(move === 'open' ? 'stream' : 'poll', whole('working'), fetchStart(model.head))]);
      if (move === 'open') streams.push(lines.at(-1));
      if (move === 'cut') streams.shift();
      const waiting = lines.filter((line) => line.length > 0);
      if (move === 'land' && waiting.length > 0) model.apply(waiting[index % waiting.length].shift());
    }
    while (told.length < words.length) say();
    for (const arrival of lines.flat()) model.apply(arrival);
    model.poll(whole('completed'));

    const { handlers, held } = joiner();
    model.events
      .filter(({ type }) => type === 'artifact.updated')
      .forEach((event, id) => handlers['artifact.updated']({ ...event, id }));
    expect([held.filter((text) => !words.join('').startsWith(text)), held.at(-1)]).toEqual([
      [],
      words.join(''),
    ]);
  });
  fc.assert(property, { seed: 3, numRuns: 200 });
});

test.each([
  ['no artifacts', {}],
  ['an artifact with no parts', { artifacts: { out: [] } }],
])('a GetTask with %s leaves the result, and confirms nothing', (_, fields) => {
  const model = fetchable();
  model.push(artifact('t', 'result'), status('t', 'completed'));
  model.poll(snapshot('t', 'completed', fields));
  expect([textsOf(model.task), model.events.at(-1).type]).toEqual([{ out: 'result' }, 'task.completed']);
  expect(model.task).toMatchObject({ confirmed: false, fetchError: { code: 'incomplete_answer' } });
});
