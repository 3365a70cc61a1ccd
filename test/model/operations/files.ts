// Results with files: one in inline chunks, and one behind a link. The worker stores the link's copy in Redis or in the
// archive, as its settings and the archive's volume allow, and the other operations then move, erase and expire it.
import { flag, pick, picked } from './choices.js';
import { moveTask } from './tasks.js';

const inline = (text, name?) => ({
  kind: 'file',
  file: { bytes: Buffer.from(text).toString('base64'), name },
});

export const files = {
  finishWithFiles: {
    weight: 5,
    choices: { pick, isBare: flag },
    async play(world, { pick: place, isBare }, say) {
      const { model, agent, fileHost } = world;
      const task = picked(model.isAgentAway ? [] : model.kept('working', 'input-required'), place);
      if (!task) return;
      say(`${task.taskId} ends as completed with files${isBare ? ', and pushes only its status' : ''}`);
      const { secret, taskId } = task;
      task.files = [`${secret}chunks`, `${secret}linked`];
      fileHost.files.set(`/${taskId}`, task.files[1]);
      const link = { kind: 'file', file: { uri: `${fileHost.url}/${taskId}` } };
      agent.taskOf(task).fileParts = [inline(secret, 'notes.txt'), inline('chunks'), link];
      await moveTask(world, task, 'completed', isBare);
      // From now on only the inbox's copy can serve.
      fileHost.files.delete(`/${taskId}`);
    },
  },
};
