import { until } from '../../test/support/until.js';
import { AGENT } from './senders.js';

/** Replays all that the subscriber `again` has had, once half of the pushes are in. */
export async function replayHalfway(fleet, senders, pushes) {
  const { subscribers } = fleet.inbox;
  const callsSoFar = () => fleet.calls('again').filter(({ agent }) => agent === AGENT);
  await senders.reach(pushes / 2);
  await until(() => callsSoFar().some(({ type }) => type === 'task.completed'));
  const before = callsSoFar();
  // It is refused while Redis is away, and in a long run each try counts events for minutes.
  await until(() => subscribers.replay('again', { since: '2020-01-01', agent: AGENT }), 900_000);
  return {
    /** Those that had ended, so that whatever comes of them now is replayed. */
    taskIds: new Set(before.filter(({ type }) => type === 'task.completed').map(({ taskId }) => taskId)),
    calls: () => callsSoFar().slice(before.length),
    async isOver() {
      const { replays } = await subscribers.get('again');
      return replays === 0 && (await subscribers.get('again')).backlog === 0;
    },
  };
}
