// Strands: it streams its answer, and has no way to ask.
import { Agent, Model } from '@strands-agents/sdk';
import { A2AExpressServer } from '@strands-agents/sdk/a2a/express';
import { HOST, piecesFor, PORT } from './booking.js';

class Booker extends Model {
  getConfig = () => ({ modelId: 'fake' });

  async *stream(messages) {
    yield* [{ type: 'modelMessageStartEvent', role: 'assistant' }, { type: 'modelContentBlockStartEvent' }];
    for await (const text of piecesFor(messages.at(-1).content.at(-1).text)) {
      yield { type: 'modelContentBlockDeltaEvent', delta: { type: 'textDelta', text } };
    }
    yield* [{ type: 'modelContentBlockStopEvent' }, { type: 'modelMessageStopEvent', stopReason: 'endTurn' }];
  }
}

const agentFactory = () => new Agent({ model: new Booker(), printer: false });
await new A2AExpressServer({ name: 'travel', host: HOST, port: PORT, agentFactory }).serve();
