import { expect, test } from '@jest/globals';
import { runKills } from '../../bench/chaos/kills.js';
import { runOverload } from '../../bench/chaos/overload.js';

const HANG_LIMIT_MS = 600_000;

test(
  'no acknowledged push is lost, doubled, reordered or undelivered through kills, freezes, restarts and failovers',
  async () => {
    const { problems, counts, faults } = await runKills({ seed: 1, pushes: 2000, kills: 7, failovers: 2 });

    expect(problems).toEqual([]);
    expect(counts.acknowledged).toBeGreaterThanOrEqual(2000);
    expect(Math.min(counts.queued, counts.streamed, counts.replayed)).toBeGreaterThan(0);
    expect(
      Math.min(counts.groups, counts.archivedFiles, counts.files - counts.archivedFiles),
    ).toBeGreaterThan(0);
    expect(
      Math.min(counts.revokedKeys, counts.revokedKeysRefused, counts.othersTasksRefused),
    ).toBeGreaterThan(0);
    expect(faults).toEqual({
      kill: 7,
      freeze: 4,
      'long freeze': 3,
      'script flush': 2,
      'rolling restart': 3,
      'planned failover': 1,
      'unplanned failover': 1,
    });
  },
  HANG_LIMIT_MS,
);

test(
  'real pushes reach their handler through floods, bombs and hangs, with each process under its cap',
  async () => {
    const { problems, counts, answers, peakMb } = await runOverload({
      seed: 1,
      seconds: 3,
      largeBodies: 8,
      slowBodies: 30,
      // At full speed, the floods would take the cores from the tests beside this one.
      floodPauseMs: 200,
    });

    expect(problems).toEqual([]);
    expect(counts.acknowledged).toBeGreaterThan(0);
    expect(Object.keys(peakMb)).toEqual(['ingest', 'worker', 'subscriber']);
    expect(answers).toMatchObject({
      'wrong token': { 401: expect.any(Number) },
      'unknown webhook': { 401: expect.any(Number) },
      'gzip bomb': { 413: expect.any(Number) },
    });
  },
  HANG_LIMIT_MS,
);
