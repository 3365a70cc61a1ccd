import { copyFileSync, cpSync, mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pTimeout from 'p-timeout';
import { messageOf } from '../../src/support/text.js';
import { stored } from './audit.js';
import type { Fleet } from './fleet.js';

const TASKS_KEPT = 50;
const READ_LIMIT_MS = 60_000;

export interface Evidence {
  problems: string[];
  /** The run's progress, with the wall clock's time, which the logs and the handlers' notes have too. */
  timeline: string[];
  /** By agent and task id: what was pushed, or what the agent holds. */
  truths: Record<string, Map<string, unknown>>;
}

async function keepData(fleet: Fleet, folder: string, { problems, truths }: Evidence): Promise<void> {
  const named = new Set(problems.flatMap((problem) => problem.split(/[\s:/]+/)));
  const suspects = Object.entries(truths).flatMap(([agent, tasks]) =>
    [...tasks].filter(([taskId]) => named.has(taskId)).map(([taskId, truth]) => ({ agent, taskId, truth })),
  );
  for (const { agent, taskId, truth } of suspects.slice(0, TASKS_KEPT)) {
    const read = await stored(fleet, agent, taskId).catch((error: unknown) => ({ error: messageOf(error) }));
    writeFileSync(join(folder, `${taskId}.json`), JSON.stringify({ ...read, truth }, undefined, 1));
  }
  const { client } = fleet.redis;
  await client.save();
  const [, dir] = (await client.config('GET', 'dir')) as [string, string];
  copyFileSync(join(dir, 'dump.rdb'), join(folder, 'dump.rdb'));
}

/** Saves what a failed run's clean-up would remove, and resolves to the folder. */
export async function keepEvidence(fleet: Fleet, evidence: Evidence): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'chaos-failure-'));
  const write = (name: string, text: string): void => writeFileSync(join(folder, name), text);
  write('problems.txt', evidence.problems.join('\n'));
  write('timeline.txt', evidence.timeline.join('\n'));
  cpSync(fleet.callsFolder, join(folder, 'calls'), { recursive: true });
  for (const { kind, lives } of fleet.members)
    for (const { pid, stdout, stderr } of lives) write(`${kind}-${pid}.log`, stdout + stderr);
  for (const [index, log] of (fleet.redis.logs?.() ?? []).entries()) write(`redis-${index}.log`, log);
  // Redis itself may be what has failed.
  await pTimeout(keepData(fleet, folder, evidence), { milliseconds: READ_LIMIT_MS }).catch((error: unknown) =>
    write('no-data.txt', messageOf(error)),
  );
  renameSync(fleet.archive.folder, join(folder, 'archive'));
  return folder;
}
