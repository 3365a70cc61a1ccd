// Google ADK: it thinks, asks by a tool call, streams a draft, and then gives the whole answer.
import { setTimeout as sleep } from 'node:timers/promises';
import { BaseLlm, LlmAgent, LongRunningFunctionTool, toA2a } from '@google/adk';
import { announce, piecesFor, PORT, QUESTION } from './booking.js';

const turn = (parts, partial) => ({ content: { role: 'model', parts }, partial });

class Booker extends BaseLlm {
  async *generateContentAsync({ contents }, isStreaming) {
    const city = contents.at(-1).parts.at(-1).functionResponse?.response.result;
    await sleep(200);
    if (city === undefined) {
      yield turn([{ functionCall: { name: 'ask_traveller', args: { question: QUESTION } } }]);
      return;
    }
    for (const text of isStreaming ? piecesFor(city) : []) {
      yield turn([{ text }], true);
      await sleep(50);
    }
    yield turn([{ text: 'The cheap seats are gone. ', thought: true }, { text: piecesFor(city).join('') }]);
  }
}

const ask = new LongRunningFunctionTool({
  name: 'ask_traveller',
  description: 'Asks.',
  execute: () => undefined,
});
const agent = new LlmAgent({
  name: 'travel',
  description: 'Books flights.',
  model: new Booker({ model: 'fake' }),
  tools: [ask],
});
const app = await toA2a(agent, { host: '127.0.0.1', port: PORT, allowUnauthenticated: true });
app.listen(PORT, '127.0.0.1', announce);
