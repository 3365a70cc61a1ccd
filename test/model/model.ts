// What the inbox must hold. Nothing here calls the product. An operation changes the model first and acts second,
// so the model already knows of an event when a subscriber gets it.
import { hasLabels } from './subscriber-model.js';

export const AGENT = 'research';
export const CUSTOMERS = ['acme', 'globex'];

const STATES = ['working', 'input-required', 'completed', 'failed'];

export const hasEnded = ({ state }) => state === 'completed' || state === 'failed';

export const refOf = ({ taskId }) => ({ agent: AGENT, taskId });

export class Model {
  /** Each message that was sent. Its `status` is `queued`, `failed`, `answered` or `gone`. */
  requests = [];
  /** Those that were erased or have expired stay in the list, with `gone` saying which. */
  tasks = [];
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
  }

  #emit(task, type) {
    const event = { task, type, seq: task.events.length + 1, labels: task.labels };
    task.events.push(event);
    for (const subscriber of this.subscribers.values()) subscriber.noteCommit(event);
  }

  /** `how` is `erased` or `expired`. */
  remove(task, how) {
    task.gone = how;
    task.request.status = 'gone';
    for (const subscriber of this.subscribers.values()) subscriber.excuse(task);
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
