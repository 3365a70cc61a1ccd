import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { eventId } from '../../../src/tasks/head.js';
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

const after = (...bodies) => {
  const model = new Model();
  return Object.assign(model, { verdicts: model.push(...bodies) });
};

describe('statuses', () => {
  test('a dedupe key is agent, task, state, artifact and fingerprint', () => {
    const keys = [
      ...after(status('t:1', 'working', { second: 1 }), artifact('t:1', 'x', { artifactId: 'a b' })).seen,
    ];
    expect(keys.filter((key) => !key.startsWith('receipt:'))).toEqual([
      expect.stringMatching(/^a:t%003a1:working:-:[\w-]{22}$/),
      expect.stringMatching(/^a:t%003a1:-:a%0020b:[\w-]{22}$/),
    ]);
  });

  test('the same status in another dialect is a duplicate', () => {
    const message = { kind: 'message', messageId: 'm', role: 'agent', parts: [{ kind: 'text', text: 'Hi' }] };
    const legacy = {
      kind: 'task',
      id: 't',
      status: { state: 'working', timestamp: '2026-01-01T00:00:01.000000+00:00', message },
    };
    expect(after(status('t', 'working', { second: 1, text: 'Hi', messageId: 'm' }), legacy).verdicts).toEqual(
      ['applied', 'duplicate'],
    );
  });

  test('a question in the same words is a new one only once the task has moved on', () => {
    const ask = (second) => status('t', 'input-required', { second, text: 'Which city?' });
    const work = status('t', 'working', { second: 3 });
    expect(after(ask(1), ask(2), work, ask(4), ask(1)).verdicts).toEqual([
      'applied',
      'duplicate',
      'applied',
      'applied',
      'duplicate',
    ]);
  });

  test('progress that differs only in metadata is news, and a snapshot of it is not', () => {
    const progress = (percent) => status('t', 'working', { second: 1, metadata: { percent } });
    const model = after(progress(10), progress(20), snapshot('t', 'working', { second: 1 }), progress(10));
    expect(model.verdicts).toEqual(['applied', 'applied', 'duplicate', 'duplicate']);
    expect(model.events.map(({ metadata }) => metadata.percent)).toEqual([10, 20]);
  });

  test('with no timestamp or message id, only the current status is a duplicate', () => {
    const [pause, work] = [status('t', 'input-required'), status('t', 'working')];
    expect(after(pause, pause, work, pause).verdicts).toEqual(['applied', 'duplicate', 'applied', 'applied']);
  });

  test('an older timestamp is stale, even after a status that had none', () => {
    const model = after(
      status('t', 'working', { second: 5 }),
      status('t', 'auth-required'),
      status('t', 'input-required', { second: 4 }),
    );
    expect([model.verdicts.at(-1), model.task.state]).toEqual(['stale', 'auth-required']);
  });

  test('submitted after anything else is stale', () => {
    expect(
      after(status('t', 'working', { second: 1 }), status('t', 'submitted', { second: 2 })).verdicts,
    ).toEqual(['applied', 'stale']);
  });

  test('at equal timestamps arrival decides, but working does not replace a question', () => {
    const now = (state, text) => status('t', state, { second: 1, text });
    expect(
      after(now('working', 'a'), now('working', 'b'), now('input-required'), now('working', 'c')).verdicts,
    ).toEqual(['applied', 'applied', 'applied', 'stale']);
  });

  test('a terminal state beats a newer open one, and the first is final', () => {
    const model = after(
      status('t', 'working', { second: 9 }),
      status('t', 'failed', { second: 1 }),
      status('t', 'completed', { second: 10 }),
    );
    expect(typesOf(model.events)).toEqual(['task.working', 'task.failed']);
  });

  test('an unknown state makes a record, but never replaces a known state', () => {
    expect(after(status('t', 'pondering')).task.state).toBe('unknown');
    expect(after(status('t', 'working'), status('t', 'pondering', { second: 9 })).task.state).toBe('working');
  });

  test('a missing contextId is inherited, and another is quarantined', () => {
    const model = after(
      status('t', 'submitted'),
      status('t', 'working', { contextId: '' }),
      status('t', 'failed', { contextId: 'other' }),
    );
    expect(model.verdicts).toEqual(['applied', 'applied', 'quarantined']);
    expect(model.task).toMatchObject({ state: 'working', contextId: 'ctx' });
  });

  test("an end that takes the place of an event which Redis lost does not get that event's id", () => {
    const first = pushed(status('t', 'submitted'));
    const ids = ['working', 'completed'].map((state) => {
      const model = new Model();
      model.apply(first, pushed(status('t', state)));
      return model.events.map((event) => eventId(model.head.about, event));
    });
    expect(new Set(ids.flat()).size).toBe(3);
  });

  test('a message is an event once, and by itself makes no task', () => {
    const body = { message: { ...said('Hi', 'm'), taskId: 't' } };
    const model = after(body, body);
    expect([model.verdicts, typesOf(model.events), model.task]).toEqual([
      ['applied', 'duplicate'],
      ['message.received'],
      undefined,
    ]);
  });
});

describe('artifacts', () => {
  const textAfter = (...bodies) => textsOf(after(...bodies).task).out;
  const done = status('t', 'completed');

  test('equal chunks are all kept', () => {
    expect(textAfter(artifact('t', '1'), chunk('t', '0'), chunk('t', '0'))).toBe('100');
  });

  test.each([
    ['last chunk', chunk('t', '!', { lastChunk: true }), '10!'],
    ["task's end", done, '10'],
    ["task's failure", status('t', 'failed'), '10'],
  ])('a chunk that was held at the %s is a duplicate afterwards', (_, closing, text) => {
    expect(textAfter(artifact('t', '1'), chunk('t', '0'), closing, chunk('t', '0'), closing)).toBe(text);
  });

  test('a chunk with a known delivery id is a duplicate, unless the sender reused the id for other content', () => {
    const model = after(artifact('t', '1'));
    const verdicts = ['0', '0', '5'].flatMap((text) =>
      model.apply(pushed(chunk('t', text), { pushId: 'd' })),
    );
    expect([verdicts, textsOf(model.task)]).toEqual([['applied', 'duplicate', 'applied'], { out: '105' }]);
  });

  test('a late start goes before its chunks, and the artifact is completed again', () => {
    const model = after(chunk('t', 'b'), chunk('t', 'c', { lastChunk: true }), artifact('t', 'a'));
    expect(textsOf(model.task)).toEqual({ out: 'abc' });
    expect(model.events.at(-1)).toMatchObject({
      type: 'artifact.completed',
      artifact: { parts: [{ text: 'a' }, { text: 'b' }, { text: 'c' }] },
    });
  });

  test('a whole artifact replaces the stored one, once', () => {
    expect(textAfter(artifact('t', 'draft'), artifact('t', 'final'), artifact('t', 'draft'))).toBe('final');
  });

  test('a snapshot yields only its new parts, and a prefix is stale', () => {
    const upTo = (...out) => snapshot('t', 'working', { second: 1, artifacts: { out } });
    const model = after(upTo('a'), upTo('a', 'b', 'c'), upTo('a', 'b'));
    expect(model.verdicts).toEqual(['applied', 'applied', 'stale']);
    expect(model.events.at(-1)).toMatchObject({
      append: true,
      artifact: { parts: [{ text: 'b' }, { text: 'c' }] },
    });
  });

  test('an overtaken snapshot does not put back an older version', () => {
    const final = snapshot('t', 'completed', { second: 2, artifacts: { out: ['final'] } });
    expect(textAfter(final, snapshot('t', 'working', { second: 1, artifacts: { out: ['draft'] } }))).toBe(
      'final',
    );
  });

  test('late pushes do not damage what a final snapshot brought', () => {
    expect(
      textAfter(
        snapshot('t', 'completed', { artifacts: { out: ['a', 'b'] } }),
        artifact('t', 'a'),
        chunk('t', 'b'),
      ),
    ).toBe('ab');
  });

  test('artifact events come before the status event of the same push', () => {
    const { events } = after(snapshot('t', 'completed', { artifacts: { out: ['a'] } }));
    expect(typesOf(events)).toEqual(['artifact.updated', 'artifact.completed', 'task.completed']);
  });

  test('what a failed task leaves behind is not called complete', () => {
    expect(typesOf(after(artifact('t', 'half'), status('t', 'failed')).events)).toEqual([
      'artifact.updated',
      'task.failed',
    ]);
  });

  test('parts that come after the end are completed once, when no more follow', () => {
    const model = after(done, artifact('t', 'a'), chunk('t', 'b'));
    model.tickAfter(model.head.task.timerAt - model.now);
    const completed = model.events.filter(({ type }) => type === 'artifact.completed');
    expect(completed).toMatchObject([{ artifact: { parts: [{ text: 'a' }, { text: 'b' }] } }]);
    expect(model.head.task.timerAt).toBeUndefined();
  });

  test('an unseen artifact after the end is kept, and the state stays', () => {
    const { task } = after(done, artifact('t', 'late'));
    expect([task.state, textsOf(task)]).toEqual(['completed', { out: 'late' }]);
  });
});

describe('under any order and duplication', () => {
  const STATES = [
    'submitted',
    'working',
    'input-required',
    'auth-required',
    'completed',
    'failed',
    'canceled',
    'rejected',
    'odd',
  ];
  const text = fc.constantFrom('a', 'b', 'c');
  const stamp = fc.record({ second: fc.nat(3), text, messageId: text }, { requiredKeys: [] });
  const body = fc.oneof(
    fc.tuple(fc.constantFrom(...STATES), stamp).map(([state, rest]) => status('t', state, rest)),
    fc
      .tuple(fc.constantFrom(...STATES), stamp, fc.array(text, { maxLength: 3 }))
      .map(([state, rest, out]) => snapshot('t', state, { ...rest, artifacts: { out } })),
    fc
      .tuple(text, fc.record({ append: fc.boolean(), lastChunk: fc.boolean() }))
      .map(([part, flags]) => artifact('t', part, flags)),
  );
  const traffic = fc
    .array(body, { minLength: 1, maxLength: 8 })
    .chain((bodies) => fc.array(fc.constantFrom(...bodies), { minLength: 1, maxLength: 20 }));
  const holds = (...args) => fc.assert(fc.property(...args), { seed: 7, numRuns: 200 });

  test('a task never leaves a terminal state, and has one terminal event', () => {
    holds(traffic, fc.boolean(), fc.array(fc.boolean(), { minLength: 20 }), (bodies, fetchable, polled) => {
      const model = new Model(fetchable ? { url: 'http://agent' } : {});
      let ended;
      for (const [index, each] of bodies.entries()) {
        if (fetchable && polled[index] && each.task && model.head) model.poll(each);
        else model.push(each);
        expect(model.task.state).toBe(ended ?? model.task.state);
        if (model.head.task.endedAt) ended = model.task.state;
      }
      model.tickAfter(900_000);
      expect(typesOf(terminalOf(model.events))).toEqual(ended ? [`task.${ended}`] : []);
    });
  });

  test('the artifact events add up to the record', () => {
    holds(traffic, (bodies) => {
      const model = after(...bodies);
      let parts = [];
      for (const { type, append, artifact: given } of model.events) {
        if (type === 'artifact.updated') parts = append ? [...parts, ...given.parts] : given.parts;
        expect(type === 'artifact.completed' ? given.parts : parts).toEqual(parts);
      }
      expect(model.task.artifacts[0]?.parts ?? []).toEqual(parts);
    });
  });

  test('one batch gives what single pushes give, and running it again changes nothing', () => {
    holds(traffic, (bodies) => {
      const arrivals = bodies.map((each) => pushed(each));
      const [single, batched] = [new Model(), new Model()];
      for (const arrival of arrivals) single.apply(arrival);
      batched.apply(...arrivals);
      expect(batched.apply(...arrivals)).toEqual([]);
      expect([batched.task, batched.events]).toEqual([single.task, single.events]);
    });
  });
});
