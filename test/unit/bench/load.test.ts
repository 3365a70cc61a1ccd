import { setImmediate as nextTurn } from 'node:timers/promises';
import { send, statusUpdates } from '../../../bench/load.js';

test("a slow connection holds back its task's later statuses, and no other task's", async () => {
  const arrived = [];
  const post = async (body) => arrived.push(JSON.parse(body).statusUpdate);
  const slowly = async (body) => (await nextTurn(), post(body));

  const { acks } = await send([slowly, post, post, post], statusUpdates(1, 2, 3));

  const names = [arrived[0].taskId, arrived.at(-1).taskId];
  expect(arrived.map(({ taskId, status }) => [names.indexOf(taskId), status.state])).toEqual(
    [0, 1].flatMap((task) =>
      ['SUBMITTED', 'WORKING', 'COMPLETED'].map((state) => [task, `TASK_STATE_${state}`]),
    ),
  );
  expect(acks).toHaveLength(6);
});
