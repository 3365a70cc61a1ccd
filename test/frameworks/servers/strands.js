// Strands: it streams its answer, and has no way to ask.
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, Model } from '@strands-agents/sdk';
import { A2AExpressServer } from '@strands-agents/sdk/a2a/express';
import { announce, piecesFor, PORT } from './booking.js';

class Booker extends Model {
  getConfig = () => ({ modelId: 'fake' });

  async *stream() {
    yield* [{ type: 'modelMessageStartEvent', role: 'assistant' }, { type: 'modelContentBlockStartEvent' }];
    for (const text of piecesFor('Paris')) {
      await sleep(100);
      yield { type: 'modelContentBlockDeltaEvent', delta: { type: 'textDelta', text } };
    }
    yield* [{ type: 'modelContentBlockStopEvent' }, { type: 'modelMessageStopEvent', stopReason: 'endTurn' }];
  }
}

const agentFactory = () => new Agent({ model: new Booker(), printer: false });
await new A2AExpressServer({ name: 'travel', host: '127.0.0.1', port: PORT, agentFactory }).serve();
announce();
