import { AgentCard } from '@a2a-js/sdk';
import {
  DefaultRequestHandler,
  InMemoryPushNotificationStore,
  InMemoryTaskStore,
  V1PushNotificationSerializer,
  type AgentExecutor,
  type PushNotificationSender,
  type PushNotificationStore,
} from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import express from 'express';
import { z } from 'zod';
import type { Message } from '../protocol/model.js';
import { readSdkMessage } from '../protocol/sdk-objects.js';
import { linesText } from '../protocol/text.js';
import { TIMINGS } from '../scheduling/timings.js';
import { listen } from '../service/http-server.js';
import { InboxError } from '../support/errors.js';
import { Outbound } from '../support/http/outbound.js';
import { validate } from '../support/validate.js';
import { ScriptRun, type Script } from './fake-task.js';

export interface FakeAgentOptions {
  /** `drop` takes a webhook and never calls it. With `none`, its card offers no pushes. Default `once`. */
  pushes?: 'once' | 'double' | 'drop' | 'none';
  /** Whether its card offers streams. Default false. */
  streaming?: boolean;
  /** On its card. */
  name?: string;
}

export interface FakeAgent extends AsyncDisposable {
  /** For `inbox.agents.set(name, { url })`. */
  readonly url: string;
  /** Every message that it was sent, oldest first. */
  readonly messages: (Message & { text: string })[];
  /** Stops its scripts and its server. */
  close(this: void): Promise<void>;
}

const optionsSchema = z.strictObject({
  pushes: z.enum(['once', 'double', 'drop', 'none']).default('once'),
  streaming: z.boolean().default(false),
  name: z.string().default('Fake agent'),
});

const COPIES = { once: 1, double: 2, drop: 0, none: 0 };
const MAX_MESSAGE = '256mb';

/** The SDK's own sender would print a line for each push, in the middle of a test's output. */
function pushSender(
  store: PushNotificationStore,
  outbound: Outbound,
  copies: number,
): PushNotificationSender {
  const serializer = new V1PushNotificationSerializer();
  const lastPushes = new Map<string, Promise<void>>();
  return {
    send(update, context) {
      const about = update.payload?.value;
      const taskId = about && 'id' in about ? about.id : (about?.taskId ?? '');
      const { body, contentType } = serializer.serialize(update);
      const push = async (): Promise<void> => {
        for (const { url, token, authentication } of await store.load(taskId, context)) {
          const headers: Record<string, string> = { 'content-type': contentType };
          if (authentication)
            headers.authorization = `${authentication.scheme} ${authentication.credentials}`;
          else headers['x-a2a-notification-token'] = token;
          for (let copy = 0; copy < copies; copy += 1) {
            const signal = AbortSignal.timeout(TIMINGS.testing.pushTimeoutMs);
            await (await outbound.request(new URL(url), { method: 'POST', headers, body, signal })).discard();
          }
        }
      };
      // Like the SDK, it does not repeat a push that has failed.
      const pushed = Promise.resolve(lastPushes.get(taskId))
        .then(push)
        .catch(() => undefined);
      lastPushes.set(taskId, pushed);
      return pushed;
    },
  };
}

/**
 * A real A2A 1.0 server on loopback, made with the official SDK. It runs `script` for each task.
 *
 * @example
 * const agent = await fakeAgent(async (task) => `Flight to ${await task.ask('Which city?')}`);
 */
export async function fakeAgent(script: Script, options: FakeAgentOptions = {}): Promise<FakeAgent> {
  if (typeof script !== 'function')
    throw new InboxError('invalid_input', "script: must be a function, such as () => 'The result'");
  const { pushes, streaming, name } = validate(optionsSchema, options);
  const messages: FakeAgent['messages'] = [];
  const runs = new Map<string, ScriptRun>();
  const executor: AgentExecutor = {
    async execute(context, bus) {
      const { taskId, task, userMessage } = context;
      const message = readSdkMessage(userMessage);
      const text = linesText(message.parts);
      messages.push({ ...message, text });
      const run = runs.get(taskId) ?? new ScriptRun(context, bus);
      runs.set(taskId, run);
      await (task ? run.resume(task, text, bus) : run.begin(script));
    },
    cancelTask: async (taskId) => runs.get(taskId)?.end('CANCELED'),
  };

  const app = express();
  const server = await listen(app, '127.0.0.1', 0);
  const url = `http://127.0.0.1:${server.port}`;
  const card = AgentCard.fromJSON({
    name,
    description: 'Plays a script.',
    version: '1.0.0',
    supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { pushNotifications: pushes !== 'none', streaming },
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain', 'application/json'],
  });
  const [configs, outbound] = [new InMemoryPushNotificationStore(), new Outbound(undefined)];
  const sender = pushSender(configs, outbound, COPIES[pushes]);
  let closed: Promise<void> | undefined;
  const requestHandler = new DefaultRequestHandler(
    card,
    new InMemoryTaskStore(),
    executor,
    undefined,
    configs,
    {
      // Closing cancels the open tasks only to end their scripts. To the inbox, the agent has gone away.
      send: async (...args) => (closed ? undefined : sender.send(...args)),
    },
  );
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
  app.use(
    '/rpc',
    express.json({ limit: MAX_MESSAGE }),
    jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }),
  );

  const stop = async (): Promise<void> => {
    await server.stop({ drain: false });
    for (const run of runs.values()) run.end('CANCELED');
    await outbound.close();
  };
  const close = (): Promise<void> => (closed ??= stop());
  return { url, messages, close, [Symbol.asyncDispose]: close };
}
