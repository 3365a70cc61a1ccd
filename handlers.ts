// Your handlers, by subscriber name. docker-compose.yml mounts this file into its services;
// without Docker, run `npm start -- --handlers handlers.ts`.
import { questionOf, resultOf, textOf, type Handlers } from 'a2a-inbox';

const results: Handlers = {
  'task.completed': ({ agent, task }) => {
    console.log('Completed', JSON.stringify({ agent, taskId: task.taskId, text: resultOf(task).text }));
  },
  'task.input-required': (event) => {
    const { agent, taskId } = event;
    // To answer it, take the second argument's `inbox` and call `inbox.reply(event, 'Paris')`.
    console.log('Question', JSON.stringify({ agent, taskId, text: questionOf(event) }));
  },
  'task.failed': ({ agent, taskId, status }) => {
    console.log('Failed', JSON.stringify({ agent, taskId, text: textOf(status.message) }));
  },
};

export default { results };
