// The official MCP client. It starts the example, and calls its tools as a model would.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

const client = new Client({ name: 'test', version: '1.0.0' });
const args = ['app.js', process.argv[2]];
await client.connect(new StdioClientTransport({ command: process.execPath, args, env: process.env }));

const call = async (name, input) =>
  JSON.parse((await client.callTool({ name, arguments: input })).content[0].text);
async function untilStopped(outcome) {
  return outcome.state === 'open'
    ? untilStopped(await call('wait', { messageId: outcome.messageId }))
    : outcome;
}

const { question, taskId, openQuestion } = await untilStopped(
  await call('ask', { text: 'Book me a flight' }),
);
console.log(question);
const answered = await call('answer', { taskId, openQuestion, text: 'Paris' });
console.log(`The answer is ${answered.state}`);
const { state, text } = await untilStopped(answered);
console.log(`${state}: ${text}`);
await client.close();
