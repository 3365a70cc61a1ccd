import type { ContextRecord, TaskRecord } from './records.js';

/** By time, except that a task always follows the tasks that it refines. */
export function inLineageOrder(tasks: TaskRecord[]): TaskRecord[] {
  const unplaced = new Map(
    tasks.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt)).map((task) => [task.taskId, task]),
  );
  const ordered: TaskRecord[] = [];
  const place = (taskId: string): void => {
    const task = unplaced.get(taskId);
    if (!task) return;
    // Removed before its references are followed, so that a cycle ends.
    unplaced.delete(taskId);
    task.referenceTaskIds?.forEach(place);
    ordered.push(task);
  };
  for (const taskId of unplaced.keys()) place(taskId);
  return ordered;
}

export function artifactVersions(ordered: TaskRecord[]): ContextRecord['artifacts'] {
  const things = new Map<string, ContextRecord['artifacts'][number]>();
  for (const { taskId, artifacts } of ordered) {
    for (const { artifactId, name } of artifacts) {
      const identity = JSON.stringify(name ?? [taskId, artifactId]);
      const thing = things.get(identity) ?? { name: name ?? artifactId, versions: [] };
      thing.versions.push({ taskId, artifactId });
      things.set(identity, thing);
    }
  }
  return [...things.values()];
}
