import { storeAccess } from '../agents/credentials.js';
import { isTerminal } from '../protocol/model.js';
import type { Runtime } from '../runtime.js';
import { activeTraceparent } from '../support/tracing.js';
import { validate } from '../support/validate.js';
import { newArrival } from '../tasks/arrival.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';
import { tidyIfErased } from '../requests/erased.js';
import { followingFor, registerWebhook, whyNoWebhook } from '../requests/following.js';
import { requireRoomForLabels } from '../requests/labels.js';
import { taskOptionsSchema, type TaskOptions } from '../requests/options.js';
import { applyAndRead, erasedError } from './apply-and-read.js';
import { fetchTask, openTask } from './remote-task.js';

export async function watchTask(
  runtime: Runtime,
  ref: TaskRef,
  options: TaskOptions = {},
): Promise<TaskRecord> {
  const { headers, ...terms } = validate(taskOptionsSchema, options);
  const remote = await openTask(runtime, ref, headers);
  const { agent, client, taskId, subject, head } = remote;
  requireRoomForLabels(head?.about.labels, terms.labels);
  // The task is fetched first, so that a wrong id leaves no webhook behind.
  const { state } = await client.getTask(taskId);

  await storeAccess(runtime, subject, { headers, session: client.session });

  const reason =
    whyNoWebhook(agent, client) ?? (isTerminal(state) ? 'The task had already ended' : undefined);
  const push =
    reason === undefined
      ? await registerWebhook(runtime, remote, 'The task is watched')
      : (head?.task?.push ?? { mode: 'polling', reason });
  const following = await followingFor(runtime, agent, client, push);
  const watch = newArrival(agent.name, 'inbox', {
    kind: 'watch',
    taskId,
    terms: { ...terms, traceparent: activeTraceparent() },
    ...following,
  });
  if (await tidyIfErased(runtime, subject)) throw erasedError();
  await runtime.intake.submit(watch);
  return applyAndRead(runtime, subject, [await fetchTask(remote)]);
}
