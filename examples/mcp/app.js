// An A2A agent as the tools of an MCP server. It needs a running inbox, and: npm install @modelcontextprotocol/sdk zod
// Have your MCP client start: node app.js <agent URL>
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { createInbox } from 'a2a-inbox';
import { z } from 'zod';

// Standard output belongs to MCP, so the inbox must not log there.
const inbox = await createInbox({ logLevel: 'silent' });
const agent = 'travel';
await inbox.agents.set(agent, { url: process.argv[2] });

// MCP clients give up on a call after a minute. A longer task comes back as `open`, and goes on in the inbox.
const timeoutMs = Number(process.env.WAIT_MS ?? 45_000);
const server = new McpServer({ name: agent, version: '1.0.0' });
const addTool = (name, description, inputSchema, run) =>
  server.registerTool(name, { description, inputSchema }, async (input, { signal }) => {
    const outcome = await run(input, { timeoutMs, signal });
    return {
      content: [{ type: 'text', text: JSON.stringify(outcome) }],
      isError: outcome.state === 'failed',
    };
  });

addTool('ask', 'Gives the travel agent a task', { text: z.string() }, ({ text }, wait) =>
  inbox.ask(agent, text, wait),
);
addTool('wait', 'Waits again for a task that is open', { messageId: z.string() }, ({ messageId }, wait) =>
  inbox.outcome({ agent, messageId }, wait),
);
addTool(
  'answer',
  "Answers the agent's question",
  { taskId: z.string(), openQuestion: z.string(), text: z.string() },
  async ({ taskId, openQuestion, text }, wait) =>
    inbox.outcome(await inbox.reply({ agent, taskId }, text, { inReplyTo: openQuestion }), wait),
);

await server.connect(new StdioServerTransport());
process.stdin.once('end', () => void inbox.close());
