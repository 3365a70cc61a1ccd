const STOPS = /^task\.(input-required|auth-required|completed|failed|canceled|rejected|continued)$/;

/** A task's events that 0.1 or 0.2 listed, as they are listed now. Those gave the whole task with past questions too. */
export function asListed(events) {
  const lastStop = events.findLastIndex(({ type }) => STOPS.test(type));
  return events.map((event, index) =>
    event.task && index < lastStop
      ? { ...event, task: { ...event.task, history: [], artifacts: [] } }
      : event,
  );
}
