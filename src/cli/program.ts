import { VERSION } from '../support/version.js';
import { Command } from './command.js';
import { addAccess } from './commands/access.js';
import { addAgents, addWebhooks } from './commands/agents.js';
import { addArchive } from './commands/archive.js';
import { addCheck } from './commands/check.js';
import { addDeadLetters } from './commands/dead-letters.js';
import { addDemo } from './commands/demo.js';
import { addGroups } from './commands/groups.js';
import { addInit } from './commands/init.js';
import { addQueue } from './commands/queue.js';
import { addSend } from './commands/send.js';
import { addServe } from './commands/serve.js';
import { addSubscribers } from './commands/subscribers.js';
import { addTail, addTasks } from './commands/tasks.js';

const COMMANDS = [
  addServe,
  addDemo,
  addCheck,
  addInit,
  addAgents,
  addWebhooks,
  addSend,
  addQueue,
  addGroups,
  addTasks,
  addTail,
  addSubscribers,
  addDeadLetters,
  addAccess,
  addArchive,
];

export function createProgram(): Command {
  const program = new Command('a2a-inbox')
    .description('Receives push notifications from A2A agents.')
    .version(VERSION)
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();
  for (const add of COMMANDS) add(program);
  return program;
}
