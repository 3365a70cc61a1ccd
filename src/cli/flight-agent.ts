import { randomUUID } from 'node:crypto';
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  type AgentExecutor,
  type ExecutionEventBus,
  type RequestContext,
} from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import express from 'express';
import { listen } from '../service/http-server.js';
import { sleep } from '../support/async.js';
import type { Running } from '../support/running.js';

/** Slow enough to watch. */
const STEP_MS = 250;

const textIn = (content: { parts: Message['parts'] } | undefined): string =>
  content?.parts.map((part) => (part.content?.$case === 'text' ? part.content.value : '')).join('') ?? '';

/** What one turn of a task publishes. */
class Turn {
  constructor(
    private readonly bus: ExecutionEventBus,
    private readonly ids: { taskId: string; contextId?: string },
  ) {}

  async status(state: string, text: string): Promise<void> {
    await sleep(STEP_MS);
    const message = { ...this.ids, messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] };
    const status = { state: `TASK_STATE_${state}`, message, timestamp: new Date().toISOString() };
    this.bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...this.ids, status })));
  }

  async artifact(name: string, chunks: object[]): Promise<void> {
    const artifactId = randomUUID();
    for (const [index, part] of chunks.entries()) {
      await sleep(STEP_MS);
      const chunk = {
        artifact: { artifactId, name, parts: [part] },
        append: index > 0,
        lastChunk: index === chunks.length - 1,
      };
      this.bus.publish(
        AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...this.ids, ...chunk })),
      );
    }
  }
}

async function book(turn: Turn, city: string): Promise<void> {
  await turn.status('WORKING', `Holding a seat to ${city}`);
  await turn.artifact('itinerary', [
    { text: `Flight 214 to ${city}, ` },
    { text: 'Friday 09:40, ' },
    { text: 'seat 14C.' },
  ]);
  await turn.artifact('receipt', [
    { data: { flight: 214, to: city, price: { amount: 189, currency: 'EUR' } } },
  ]);
  await turn.status('COMPLETED', 'Your flight is booked.');
}

async function change(turn: Turn, earlier: Task): Promise<void> {
  const itinerary = textIn(earlier.artifacts.find(({ name }) => name === 'itinerary'));
  await turn.status('WORKING', 'Looking for a window seat');
  await turn.artifact('itinerary', [{ text: itinerary.replace('14C', '14A, by the window') }]);
  await turn.status('COMPLETED', 'Your seat is changed.');
}

const executor: AgentExecutor = {
  async execute(
    { taskId, contextId, task, userMessage, referenceTasks }: RequestContext,
    bus: ExecutionEventBus,
  ) {
    const turn = new Turn(bus, { taskId, contextId });
    const status = { state: 'TASK_STATE_SUBMITTED', timestamp: new Date().toISOString() };
    bus.publish(
      AgentEvent.task(
        task ?? Task.fromJSON({ id: taskId, contextId, status, history: [Message.toJSON(userMessage)] }),
      ),
    );

    if (task) return book(turn, textIn(userMessage));
    if (referenceTasks?.[0]) return change(turn, referenceTasks[0]);
    await turn.status('WORKING', 'Searching for flights');
    await turn.status('INPUT_REQUIRED', 'Which city do you want to fly to?');
  },
  cancelTask: (taskId, bus) => new Turn(bus, { taskId }).status('CANCELED', 'The booking is canceled.'),
};

/** A sample agent on the official SDK, on loopback. It asks where to, books a flight, and changes the seat. */
export async function startFlightAgent(): Promise<Running & { url: string }> {
  const app = express();
  const server = await listen(app, '127.0.0.1', 0);
  const url = `http://127.0.0.1:${server.port}`;
  const card = AgentCard.fromJSON({
    name: 'Flight desk',
    description: 'Books make-believe flights.',
    version: '1.0.0',
    supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { pushNotifications: true },
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain', 'application/json'],
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
  app.use('/rpc', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  return { url, stop: () => server.stop() };
}
