// An A2A agent as a tool of the Vercel AI SDK. It needs a running inbox, and: npm install ai zod
// Usage: node app.js <agent URL> <model> <prompt>
import { createInbox } from 'a2a-inbox';
import { generateText, stepCountIs, tool } from 'ai';
import { z } from 'zod';

const [url, model, prompt] = process.argv.slice(2);
const inbox = await createInbox();
await inbox.agents.set('travel', { url });

const travel = tool({
  description:
    'Asks the travel agent. To answer its question, also give the taskId and openQuestion that came with it.',
  inputSchema: z.object({
    text: z.string(),
    taskId: z.string().optional(),
    openQuestion: z.string().optional(),
  }),
  // The outcome tells the model of a result, a question and a failure alike.
  async execute({ text, taskId, openQuestion }, { abortSignal: signal }) {
    if (!taskId) return inbox.ask('travel', text, { signal });
    const sent = await inbox.reply({ agent: 'travel', taskId }, text, { inReplyTo: openQuestion });
    return inbox.outcome(sent, { signal });
  },
});

const { text } = await generateText({ model, prompt, tools: { travel }, stopWhen: stepCountIs(10) });
console.log(text);
await inbox.close();
