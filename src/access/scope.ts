import { hash } from 'node:crypto';
import { noSuchTask, readTaskRef } from '../agents/task-refs.js';
import { findGroup, noSuchGroup } from '../groups/read.js';
import { keyOf } from '../redis/stores/requests.js';
import { findRequest, noSuchRequest } from '../requests/find.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { canonicalJson } from '../support/ids.js';
import { hasLabels } from '../support/objects.js';
import { idSchema, MAX_ID_LENGTH, validate } from '../support/validate.js';
import { contextSubject, taskSubject, type StoredRequest } from '../tasks/arrival.js';
import type { Outcome } from '../tasks/outcomes.js';
import type { Labels, TaskRef } from '../tasks/records.js';
import type { Caller } from './types.js';

/** What a key's limits let it see. Whatever they hide is answered as if it did not exist. */
export class Scope {
  /** Begins each messageId and group id that a limited key chooses. Keys with the same limits share it. */
  readonly prefix: string;
  readonly #labels: Labels | undefined;
  readonly #task: Caller['task'];

  constructor(
    private readonly runtime: Runtime,
    { labels, task }: Pick<Caller, 'labels' | 'task'>,
  ) {
    [this.#labels, this.#task] = [labels, task];
    this.prefix = `${hash('sha256', canonicalJson([labels, task])).slice(0, 20)}.`;
  }

  hasLabels(labels: Labels | undefined): boolean {
    return hasLabels(labels, this.#labels);
  }

  async #isKeysTask(agent: string, wanted: string): Promise<boolean> {
    if (!this.#task) return true;
    if (agent !== this.#task.agent) return false;
    let taskId: string | undefined = this.#task.taskId;
    while (taskId !== undefined && taskId !== wanted)
      taskId = (await this.runtime.store.subjects.head(taskSubject(agent, taskId)))?.task?.continuedAs;
    return taskId !== undefined;
  }

  async hasTask(ref: TaskRef): Promise<boolean> {
    const { subjects, requests } = this.runtime.store;
    const { agent, taskId, subject } = readTaskRef(ref);
    if (!(await this.#isKeysTask(agent, taskId))) return false;
    const head = await subjects.head(subject);
    if (head?.task && this.hasLabels(head.about.labels)) return true;
    // Until a worker has applied the agent's answer, only the request that began the task has its labels.
    if (head?.task?.messageId !== undefined) return false;
    const sent = await requests.ofTask(subject);
    return sent.some(({ unrecorded, terms }) => unrecorded && this.hasLabels(terms.labels));
  }

  async requireTask(ref: TaskRef): Promise<void> {
    if (!(await this.hasTask(ref))) throw noSuchTask(ref.agent);
  }

  /** A request goes by its task once it has one, since a task's labels can change. */
  async hasRequest({ record, terms }: StoredRequest): Promise<boolean> {
    const hasTask = record.taskId !== undefined && (record.inReplyTo !== undefined || !record.message);
    return hasTask ? this.hasTask(record) : !this.#task && this.hasLabels(terms.labels);
  }

  async hasOutcome(outcome: Outcome): Promise<boolean> {
    const stored = await this.runtime.store.requests.get(keyOf(outcome));
    if (!stored || !(await this.hasRequest(stored))) return false;
    // The agent may have answered since the outcome was read, so that only the request has a task.
    const { agent, taskId } = outcome;
    return taskId === undefined || taskId === stored.record.taskId || this.hasTask({ agent, taskId });
  }

  /** The id under which a key's own one is stored. One that it did not choose, and can see, stays as it is. */
  async #storedId<Found>(
    id: string,
    find: (id: string) => Promise<Found | undefined>,
    isSeen: (found: Found) => unknown,
  ): Promise<string> {
    const own = this.prefix + validate(idSchema.max(MAX_ID_LENGTH - this.prefix.length), id, 'id');
    if (await find(own)) return own;
    const other = await find(id);
    return other && (await isSeen(other)) ? id : own;
  }

  messageId(agent: string, id: string): Promise<string> {
    return this.#storedId(
      id,
      (each) => findRequest(this.runtime, agent, each),
      (found) => this.hasRequest(found),
    );
  }

  groupId(id: string): Promise<string> {
    return this.#storedId(
      id,
      (each) => findGroup(this.runtime, each),
      (found) => this.hasLabels(found.labels),
    );
  }

  /** Resolves to the id under which it is stored. */
  async requireRequest(agent: string, id: string): Promise<string> {
    const stored = await findRequest(this.runtime, agent, await this.messageId(agent, id));
    if (!stored || !(await this.hasRequest(stored))) throw noSuchRequest(agent);
    return stored.record.messageId;
  }

  async requireGroup(id: string): Promise<string> {
    const group = await findGroup(this.runtime, await this.groupId(id));
    if (!group || !this.hasLabels(group.labels)) throw noSuchGroup();
    return group.id;
  }

  /**
   * An agent remembers a context, so a key may name only one in which all is its own. One that the inbox does not know
   * may be another's that has expired.
   */
  async requireContext(agent: string, contextId: string): Promise<void> {
    const { taskIndex, subjects } = this.runtime.store;
    const labels = Object.entries(this.#labels ?? {});
    let [all = 0, own = 0] = await taskIndex.counts([
      { agent, contextId },
      { agent, contextId, labels },
    ]);
    for await (const event of subjects.everyStoredEvent(contextSubject(agent, contextId))) {
      if (event.erased) continue;
      all += 1;
      own += Number(this.hasLabels(event.labels));
    }
    if (own === 0 || own < all)
      throw new InboxError('not_found', `contextId: the inbox has no such context of the agent "${agent}"`);
  }
}
