// Google ADK: it thinks, asks by a tool call, streams a draft, and then gives the whole answer.
import { BaseLlm, LlmAgent, LongRunningFunctionTool, toA2a } from '@google/adk';
import { HOST, mustAsk, NoSeatsError, piecesFor, PORT, QUESTION } from './booking.js';

const turn = (parts, partial) => ({ content: { role: 'model', parts }, partial });

class Booker extends BaseLlm {
  async *generateContentAsync({ contents }, isStreaming) {
    const { text, functionResponse } = contents.at(-1).parts.at(-1);
    // A reply counts only as the result of the call that asked. As plain text, it gets the question again.
    const prompt = functionResponse ? `Fly to ${functionResponse.response.result}` : text;
    if (mustAsk(prompt)) {
      yield turn([{ functionCall: { name: 'ask_traveller', args: { question: QUESTION } } }]);
      return;
    }
    let answer = '';
    try {
      for await (const piece of piecesFor(prompt)) {
        answer += piece;
        if (isStreaming) yield turn([{ text: piece }], true);
      }
      yield turn([{ text: 'The cheap seats are gone. ', thought: true }, { text: answer }]);
    } catch (error) {
      if (!(error instanceof NoSeatsError)) throw error;
      yield { errorCode: 'NO_SEATS', errorMessage: error.message };
    }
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
const app = await toA2a(agent, { host: HOST, port: PORT, allowUnauthenticated: true });
app.listen(PORT, HOST);
