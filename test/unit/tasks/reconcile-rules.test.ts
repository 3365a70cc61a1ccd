import { describe, expect, test } from '@jest/globals';
import { Model } from '../../support/model.js';
import { artifact, chunk, snapshot, status, textsOf, typesOf } from '../../support/pushes.js';

const fetchable = (settings = {}) => new Model({ url: 'http://agent', ...settings });
const nextFetchIn = (model) => model.head.task.polling.at - model.now;

describe('confirming', () => {
  const final = snapshot('t', 'completed', { second: 2, artifacts: { out: ['a', 'b', 'c'] } });
  const ended = () => {
    const model = fetchable();
    model.push(
      artifact('t', 'a'),
      chunk('t', 'c'),
      artifact('t', 'x', { artifactId: 'scratch' }),
      status('t', 'completed', { second: 2 }),
    );
    model.events.length = 0;
    return model;
  };

  test("the terminal event waits for the agent's own artifacts", () => {
    const model = ended();
    expect([model.task.state, nextFetchIn(model)]).toEqual(['completed', 0]);
    model.poll(final);
    expect(typesOf(model.events)).toEqual(['artifact.updated', 'artifact.completed', 'task.completed']);
    expect(model.events.at(-1).source).toBe('push');
    expect([model.task.confirmed, textsOf(model.task), model.head.task.polling.at]).toEqual([
      true,
      { out: 'abc' },
      undefined,
    ]);
  });

  test('once confirmed, late pushes change nothing', () => {
    const model = ended();
    model.poll(final);
    const before = model.task;
    expect(model.push(chunk('t', 'z'), artifact('t', 'z', { artifactId: 'new' }))).toEqual([
      'stale',
      'stale',
    ]);
    expect(model.task).toEqual(before);
  });

  test('after 10 s it goes out unconfirmed, and task.confirmed follows', () => {
    const model = ended();
    model.poll(snapshot('t', 'working', { second: 1 }));
    model.tickAfter(9999);
    expect(model.events).toEqual([]);
    model.tickAfter(1);
    expect([model.events.at(-1).type, model.task.confirmed]).toEqual(['task.completed', false]);
    model.poll(final);
    expect([model.events.at(-1).type, model.task.confirmed]).toEqual(['task.confirmed', true]);
  });

  test('another terminal state confirms nothing', () => {
    const model = ended();
    model.poll(snapshot('t', 'failed'));
    expect([model.events.at(-1).type, model.task.confirmed, model.head.task.polling.at]).toEqual([
      'task.completed',
      false,
      undefined,
    ]);
  });
});

describe('polling', () => {
  test('it backs off while nothing changes, and news resets it', () => {
    const model = fetchable();
    const quiet = snapshot('t', 'working', { second: 1 });
    model.push(quiet);
    const pauses = [nextFetchIn(model)];
    for (let polls = 0; polls < 9; polls += 1) {
      model.now += pauses.at(-1);
      model.poll(quiet);
      pauses.push(nextFetchIn(model));
    }
    expect([pauses[0], pauses[1], pauses.at(-1)]).toEqual([10_000, 90_000, 960_000]);
    model.push(status('t', 'working', { second: 2 }));
    expect(nextFetchIn(model)).toBe(60_000);
  });

  test('a result wins over seen keys only if the status has not changed since the fetch began', () => {
    const question = { text: 'Which?', messageId: 'q' };
    const model = fetchable();
    model.push(status('t', 'input-required', question), status('t', 'working', { second: 2 }));
    expect(model.poll(snapshot('t', 'input-required', question), 1)).toBe('duplicate');
    expect(model.poll(snapshot('t', 'input-required', question), 2)).toBe('applied');
  });

  test('a slow fetch does not undo an artifact that was pushed meanwhile', () => {
    const model = fetchable();
    model.push(status('t', 'working'), artifact('t', 'new'));
    model.poll(snapshot('t', 'working', { artifacts: { out: ['old'] } }), 1);
    expect(textsOf(model.task)).toEqual({ out: 'new' });
  });

  test('after a poll has added parts, chunks only bring the next fetch forward', () => {
    const model = fetchable();
    model.push(status('t', 'working'), artifact('t', 'a'));
    model.poll(snapshot('t', 'working', { artifacts: { out: ['a', 'b'] } }));
    expect(model.push(chunk('t', 'b'))).toEqual(['stale']);
    expect([textsOf(model.task), nextFetchIn(model)]).toEqual([{ out: 'ab' }, 500]);
  });

  test('three not-found answers in a row lose a task, and a push brings it back', () => {
    const model = fetchable();
    const notFound = () => model.notice('fetch-failed', { notFound: true, reason: 'gone' });
    model.push(status('t', 'working'));
    [notFound, notFound, () => model.poll(snapshot('t', 'working')), notFound, notFound].forEach((step) =>
      step(),
    );
    expect(model.task.lostAt).toBeUndefined();
    notFound();
    expect(model.task).toMatchObject({
      state: 'working',
      lostAt: expect.any(String),
      endedAt: expect.any(String),
    });
    expect(typesOf(model.events)).toEqual(['task.working', 'task.lost']);
    model.push(status('t', 'input-required'));
    expect([model.task.lostAt, model.task.endedAt]).toEqual([undefined, undefined]);
  });
});

test('deadlines count each turn by itself, and fire once', () => {
  const model = new Model({ deadlineMs: 100, inputDeadlineMs: 1000 });
  const overdue = () =>
    model.events.filter(({ type }) => type === 'task.overdue').map(({ waitingOn }) => waitingOn);
  model.push(status('t', 'working'));
  model.tickAfter(99);
  model.push(status('t', 'input-required'));
  model.tickAfter(999);
  expect(overdue()).toEqual([]);
  model.tickAfter(1);
  model.tickAfter(5000);
  model.push(status('t', 'working'));
  expect(model.task.overdueAt).toBeUndefined();
  model.tickAfter(100);
  expect([overdue(), model.task.state]).toEqual([['input', 'agent'], 'working']);
});
