// What the inbox must hold. Nothing here calls the product. An operation changes the model first and acts second,
// so the model already knows of an event when a subscriber gets it.
import { hasLabels } from './subscriber-model.js';

export const AGENT = 'research';
export const CUSTOMERS = ['acme', 'globex'];

const STATES = ['working', 'input-required', 'completed', 'failed', 'canceled'];

export const hasEnded = ({ state }) => ['completed', 'failed', 'canceled'].includes(state);

export const refOf = ({ taskId }) => ({ agent: AGENT, taskId });

export class Model {
  /** Each message that was sent. Its `status` is `queued`, `failed`, `answered` or `gone`. */
  requests = [];
  /** Those that were erased or have expired stay in the list, with `gone` saying which. */
  tasks = [];
  /** Each has the fields of a task that subscribers go by, and its requests as `members`. */
  groups = [];
  /** A `SubscriberModel` by its name. */
  subscribers = new Map();
  isAgentAway = false;
  isArchiveAway = false;

  /** All content of a request and its task holds `secret`, so one search finds any of it. */
  addRequest({ labels, messageId, isShared = false }) {
    const number = this.requests.length + 1;
    const request = {
      messageId: messageId ?? `m${number}`,
      taskId: `t${number}`,
      secret: `secret-${number}-`,
      labels,
      isShared,
      status: 'queued',
    };
    this.requests.push(request);
    return request;
  }

  /** The agent takes a request, and begins its task. */
  begin(request) {
    const { taskId, secret, labels } = request;
    const task = { taskId, secret, labels, request, events: [], questions: 0, result: '', files: [] };
    request.status = 'answered';
    this.tasks.push(task);
    this.move(task, 'working');
    return task;
  }

  move(task, state) {
    task.state = state;
    if (state === 'input-required') task.questions += 1;
    if (state === 'completed') {
      task.result = `${task.secret}result`;
      this.#emit(task, 'artifact.updated');
      this.#emit(task, 'artifact.completed');
    }
    this.#emit(task, `task.${state}`);
    if (hasEnded(task)) this.#endMember(task.request, state);
  }

  addGroup(members, { labels, ...rules }) {
    const number = this.groups.length + 1;
    const group = { id: `g${number}`, secret: `secret-g${number}-`, labels, members, ...rules };
    Object.assign(group, { state: 'open', events: [], request: { labels } });
    for (const member of members) member.group = group;
    this.groups.push(group);
    return group;
  }

  #endMember(request, state) {
    const { group } = request;
    request.ending ??= state;
    if (!group || group.gone || group.state !== 'open') return;
    const endings = group.members.map(({ ending }) => ending);
    const isCompleted = (ending) => ending === 'completed';
    const failsEarly = group.until === 'all' && group.cancelRest && !isCompleted(request.ending);
    if (endings[group.until === 'all' ? 'every' : 'some'](isCompleted)) this.endGroup(group, 'completed');
    else if (endings.every(Boolean) || failsEarly) this.endGroup(group, 'failed');
  }

  endGroup(group, state) {
    if (group.state === 'open') {
      group.state = state;
      this.#emit(group, 'group.ended');
    }
    if (group.cancelRest || state === 'canceled') for (const member of group.members) this.cancel(member);
  }

  /** The task of an agent that is away is canceled when that is back. */
  cancel(request) {
    const task = this.kept().find((each) => each.request === request && !hasEnded(each));
    if (request.status !== 'queued' && !task) return;
    request.isCanceled = true;
    if (task && !this.isAgentAway) this.move(task, 'canceled');
    if (task) return;
    request.status = 'failed';
    this.#endMember(request, 'canceled');
  }

  #emit(task, type) {
    const event = { task, type, seq: task.events.length + 1, labels: task.labels };
    task.events.push(event);
    for (const subscriber of this.subscribers.values()) subscriber.noteCommit(event);
  }

  /** `how` is `erased` or `expired`. */
  remove(task, how) {
    task.gone = how;
    for (const subscriber of this.subscribers.values()) subscriber.excuse(task);
    this.removeRequest(task.request);
  }

  removeRequest(request) {
    request.status = 'gone';
    this.#endMember(request, 'failed');
  }

  keptGroups() {
    return this.groups.filter(({ gone }) => !gone);
  }

  /** The tasks that the inbox must still hold, in one of `states` if any are given. */
  kept(...states) {
    return this.tasks.filter(({ gone, state }) => !gone && (states.length === 0 || states.includes(state)));
  }

  requestsThatAre(status, labels = {}) {
    return this.requests.filter((request) => request.status === status && hasLabels(request.labels, labels));
  }

  /** The debts in a task that no subscriber has been seen to get. */
  unpaid(task) {
    return [...this.subscribers.values()].flatMap((subscriber) => subscriber.unpaid(task));
  }

  record({ state, labels, secret, result, files, events }) {
    return {
      state,
      labels,
      data: { secret },
      result,
      files,
      hasQuestion: state === 'input-required',
      events: events.map(({ type }) => type),
    };
  }

  counts(labels) {
    const tasks = this.kept().filter((task) => hasLabels(task.labels, labels));
    return {
      open: tasks.filter((task) => !hasEnded(task)).length,
      ...Object.fromEntries(STATES.map((each) => [each, tasks.filter(({ state }) => state === each).length])),
      unsent: this.requestsThatAre('queued', labels).length,
      refused: this.requestsThatAre('failed', labels).length,
      unknown: 0,
      listed: tasks.map(({ taskId }) => taskId).sort(),
    };
  }
}
