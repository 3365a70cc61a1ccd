// Mastra: it asks by suspending a tool, and has push, but sends none to a private address.
import { randomUUID } from 'node:crypto';
import { Mastra } from '@mastra/core';
import { Agent } from '@mastra/core/agent';
import { InMemoryStore } from '@mastra/core/storage';
import { createTool } from '@mastra/core/tools';
import { MastraServer } from '@mastra/express';
import { InMemoryTaskStore } from '@mastra/server/a2a/store';
import express from 'express';
import { z } from 'zod';
import { HOST, mustAsk, piecesFor, PORT, QUESTION } from './booking.js';

async function doGenerate({ prompt: messages }) {
  const { text, output } = messages.at(-1).content.at(-1);
  const prompt = output ? `Fly to ${output.value}` : text;
  const [finishReason, said] = mustAsk(prompt)
    ? ['tool-calls', { type: 'tool-call', toolCallId: randomUUID(), toolName: 'askTraveller', input: '{}' }]
    : ['stop', { type: 'text', text: (await Array.fromAsync(piecesFor(prompt))).join('') }];
  return { finishReason, content: [said], usage: {}, warnings: [] };
}

const askTraveller = createTool({
  id: 'askTraveller',
  description: 'Asks.',
  inputSchema: z.object({}),
  suspendSchema: z.object({ message: z.string() }),
  resumeSchema: z.any(),
  execute: async (_input, { agent }) => agent.resumeData ?? agent.suspend({ message: QUESTION }),
});
const model = {
  specificationVersion: 'v2',
  provider: 'fake',
  modelId: 'fake',
  supportedUrls: {},
  doGenerate,
};
const travel = new Agent({
  id: 'travel',
  name: 'travel',
  instructions: 'Book flights.',
  model,
  tools: { askTraveller },
});
const mastra = new Mastra({ agents: { travel }, storage: new InMemoryStore() });

const app = express().use(express.json());
await new MastraServer({ app, mastra, taskStore: new InMemoryTaskStore() }).init();
app.listen(PORT, HOST);
