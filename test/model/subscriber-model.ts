// Who must get what. A registration is `{ events, labels }`. A debt is one event for one subscriber. It is either
// required, or optional because the outcome depends on a race. A lane is a list of one task's debts, in their order.

export const hasLabels = (labels, wanted = {}) =>
  Object.entries(wanted).every(([key, value]) => labels[key] === value);

const handles = ({ events }, { type }) =>
  events.some((pattern) =>
    pattern.endsWith('*') ? type.startsWith(pattern.slice(0, -1)) : type === pattern,
  );

const wants = (registration, event, labels) =>
  handles(registration, event) && hasLabels(labels, registration.labels);

export const nameOf = ({ task, type, seq }) => `${type} (event ${seq} of ${task.taskId ?? task.id})`;

export class SubscriberModel {
  /** Every registration so far, oldest first. */
  registrations = [];
  /** The registration of each running process. An HTTP endpoint counts as one process. */
  present = new Map();
  isPaused = false;
  isAway = false;
  /** It fails for the tasks that were sent for this customer. */
  refusedCustomer;
  /** Each is `{ task, debts, isReplay, isFromPast }`. A task has one for new events, and one for each replay. */
  lanes = [];

  constructor(name) {
    this.name = name;
  }

  get last() {
    return this.registrations.at(-1);
  }

  #liveLane(task) {
    let lane = this.lanes.find((each) => each.task === task && !each.isReplay);
    if (!lane) this.lanes.push((lane = { task, debts: [] }));
    return lane;
  }

  /** Who is owed an event is decided here, once. */
  noteCommit(event) {
    const { labels, task } = event;
    const isRequired = [...this.present.values(), this.last].some((each) => wants(each, event, labels));
    // A process that has stopped can count as present for a while.
    const isAllowed =
      this.registrations.some((each) => handles(each, event)) &&
      this.registrations.some((each) => hasLabels(labels, each.labels));
    if (isAllowed) this.#liveLane(task).debts.push({ event, isRequired, awaitsResume: this.isPaused });
  }

  /** A task that has been relabelled may be judged by its labels of then or of now. */
  #pastDebts(task) {
    return task.events.flatMap((event) => {
      const verdicts = [event.labels, task.labels].map((labels) => wants(this.last, event, labels));
      const isAllowed = verdicts.includes(true) || this.registrations.length > 1;
      return isAllowed ? [{ event, isRequired: !verdicts.includes(false) }] : [];
    });
  }

  catchUp(tasks) {
    for (const task of tasks) this.lanes.push({ task, debts: this.#pastDebts(task), isFromPast: true });
  }

  replay(tasks) {
    for (const task of tasks)
      this.lanes.push({ task, debts: this.#pastDebts(task), isFromPast: true, isReplay: true });
  }

  register(process, registration) {
    this.registrations.push(registration);
    this.present.set(process, registration);
    this.#passOver();
  }

  stop(process) {
    this.present.delete(process);
    this.#passOver();
  }

  #hasHandler(event) {
    return [...this.present.values()].some((each) => handles(each, event));
  }

  /** An event may be passed over once no present process has a handler for it, and the last registration has none. */
  #passOver() {
    for (const debt of this.unpaid())
      if (!this.#hasHandler(debt.event) && !handles(this.last, debt.event)) debt.isRequired = false;
  }

  resume() {
    this.isPaused = false;
    for (const debt of this.unpaid()) debt.awaitsResume = false;
  }

  /** The task's events may still come, but need not. */
  excuse(task) {
    for (const debt of this.unpaid(task)) debt.isRequired = false;
  }

  refuses(task) {
    return task.request.labels.customer === this.refusedCustomer;
  }

  unpaid(task?) {
    return this.lanes
      .filter((lane) => !task || lane.task === task)
      .flatMap(({ debts }) => debts.filter(({ isPaid }) => !isPaid));
  }

  /** The required debts that nothing holds back, which must therefore arrive as things stand. */
  due(isArchiveAway) {
    if (this.isPaused || this.isAway) return [];
    return this.lanes.flatMap(({ task, debts, isFromPast }) => {
      if (this.refuses(task) || ((isFromPast || task.members) && isArchiveAway)) return [];
      const unpaid = debts.filter(({ isPaid }) => !isPaid);
      // An event that waits for a process to come back holds up the task's later ones.
      const waiting = unpaid.findIndex(({ event }) => !this.#hasHandler(event) && handles(this.last, event));
      return unpaid.slice(0, waiting === -1 ? undefined : waiting).filter(({ isRequired }) => isRequired);
    });
  }

  /** Notes that an event has arrived. If that breaks a rule, returns the rule and the details. */
  noteReceipt(event) {
    const got = `${this.name} got ${nameOf(event)}`;
    const lanes = this.lanes.filter(({ debts }) => debts.some((debt) => debt.event === event));
    if (lanes.length === 0) return ['A subscriber gets only what it is owed', got];

    // A replayed event has its old id, so the newest lane that holds it is the one that it came by.
    const { debts } = lanes.at(-1);
    const index = debts.findIndex((debt) => debt.event === event);
    const debt = debts[index];
    if (debt.isPaid) return undefined;
    debt.isPaid = true;
    if (debt.awaitsResume) return ['A paused subscriber gets no new event', got];
    const rule = "A task's events arrive in order, with none left out";
    const skipped = debts.slice(0, index).find(({ isRequired, isPaid }) => isRequired && !isPaid);
    if (skipped) return [rule, `${got} without ${nameOf(skipped.event)}`];
    const later = debts.slice(index + 1).find(({ isPaid }) => isPaid);
    return later && [rule, `${got} after ${nameOf(later.event)}`];
  }
}
