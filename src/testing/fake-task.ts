import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import { AgentEvent, type ExecutionEventBus, type RequestContext } from '@a2a-js/sdk/server';
import type { Part } from '../protocol/model.js';
import { readSdkMessage } from '../protocol/sdk-objects.js';
import { linesText } from '../protocol/text.js';
import { partsSchema, type Content } from '../requests/options.js';
import { isoTime, messageOf } from '../support/text.js';
import { validate } from '../support/validate.js';
import type { TaskResult } from '../tasks/records.js';
import { resultOf } from '../tasks/readers.js';

/** What a script works with. Once the task is canceled or the agent closed, each method throws, which ends the script. */
export interface FakeTask {
  readonly taskId: string;
  /** Of the message that began the task. */
  readonly text: string;
  readonly parts: Part[];
  /** The results of the tasks that this one refines. */
  readonly references: TaskResult[];
  /** Reports progress. */
  working(this: void, message?: Content): Promise<void>;
  /** Asks for input, and resolves to the text of the reply. */
  ask(this: void, question: Content): Promise<string>;
  /** Sends one artifact, chunk by chunk. */
  stream(
    this: void,
    chunks: Iterable<string | Part> | AsyncIterable<string | Part>,
    options?: { name?: string },
  ): Promise<void>;
  /** Sends a file as an artifact. */
  file(
    this: void,
    bytes: Uint8Array | string,
    options?: { filename?: string; mediaType?: string },
  ): Promise<void>;
  /** Says nothing more, until the task is canceled. */
  stall(this: void): Promise<never>;
  /** Ends the task with a last message. A script that returns needs no such call. */
  complete(this: void, message?: Content): Promise<void>;
}

/** Runs once for each task. What it returns is the result. If it throws, the task fails with the error's message. */
export type Script = (task: FakeTask) => Content | void | Promise<Content | void>;

const partsOf = (content: Content): Part[] =>
  typeof content === 'string' ? [{ text: content }] : validate(partsSchema, content, 'parts');

/** Plays a script as one task. The SDK calls its executor for each message, so a question ends that call and not the script. */
export class ScriptRun {
  readonly #ids: { taskId: string; contextId: string };
  readonly #over = new AbortController();
  #bus: ExecutionEventBus;
  #endTurn = (): void => undefined;
  #turn = Promise.resolve();
  #answer: ((text: string) => void) | undefined;
  #stampedAt = 0;

  constructor(
    private readonly first: RequestContext,
    bus: ExecutionEventBus,
  ) {
    this.#ids = { taskId: first.taskId, contextId: first.contextId };
    this.#bus = bus;
  }

  /** Resolves when the task asks or ends, as `resume` does. */
  begin(script: Script): Promise<void> {
    const { taskId: id, contextId, userMessage } = this.first;
    const status = { state: 'TASK_STATE_SUBMITTED', timestamp: this.#stamp() };
    this.#beginTurn(Task.fromJSON({ id, contextId, status, history: [Message.toJSON(userMessage)] }));
    void this.#play(script);
    return this.#turn;
  }

  resume(task: Task, text: string, bus: ExecutionEventBus): Promise<void> {
    const answer = this.#answer;
    [this.#answer, this.#bus] = [undefined, bus];
    if (!answer) {
      // Nothing was asked, so the script goes on as it was.
      bus.publish(AgentEvent.task(task));
      return this.#turn;
    }
    this.#beginTurn(task);
    this.#publishStatus('WORKING');
    answer(text);
    return this.#turn;
  }

  /** Does nothing if the task has ended. */
  end(state: 'COMPLETED' | 'FAILED' | 'CANCELED', message?: Content): void {
    if (this.#over.signal.aborted) return;
    this.#publishStatus(state, message);
    this.#over.abort(new Error(`The task is ${state.toLowerCase()}`));
    this.#endTurn();
  }

  #beginTurn(task: Task): void {
    this.#turn = new Promise((resolve) => (this.#endTurn = resolve));
    this.#bus.publish(AgentEvent.task(task));
  }

  /** No two statuses share a time, so their order is never in doubt. */
  #stamp(): string {
    return isoTime((this.#stampedAt = Math.max(Date.now(), this.#stampedAt + 1)));
  }

  #publishStatus(state: string, content?: Content): void {
    const message =
      content === undefined
        ? undefined
        : { ...this.#ids, messageId: randomUUID(), role: 'ROLE_AGENT', parts: partsOf(content) };
    const status = { state: `TASK_STATE_${state}`, message, timestamp: this.#stamp() };
    this.#bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...this.#ids, status })));
  }

  /** Lets the SDK store the last event first. */
  async #step(): Promise<void> {
    await nextTurn();
    this.#over.signal.throwIfAborted();
  }

  async #artifact(
    parts: Part[],
    { artifactId = randomUUID() as string, name = '', append = false, lastChunk = true } = {},
  ): Promise<void> {
    await this.#step();
    const chunk = { ...this.#ids, artifact: { artifactId, name, parts }, append, lastChunk };
    this.#bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(chunk)));
  }

  async #stall(): Promise<never> {
    const { signal } = this.#over;
    if (!signal.aborted) await once(signal, 'abort');
    throw signal.reason;
  }

  #controls(): FakeTask {
    const { parts } = readSdkMessage(this.first.userMessage);
    return {
      taskId: this.#ids.taskId,
      text: linesText(parts),
      parts,
      references: this.first.referenceTasks?.map((task) => resultOf(task)) ?? [],
      working: async (message) => {
        await this.#step();
        this.#publishStatus('WORKING', message);
      },
      ask: async (question) => {
        await this.#step();
        this.#publishStatus('INPUT_REQUIRED', question);
        this.#endTurn();
        return Promise.race([new Promise<string>((resolve) => (this.#answer = resolve)), this.#stall()]);
      },
      stream: async (chunks, { name } = {}) => {
        const artifactId = randomUUID();
        // Only a list says which chunk is its last. Any other artifact is complete when the task is.
        const count = Array.isArray(chunks) ? chunks.length : Infinity;
        let sent = 0;
        for await (const chunk of chunks) {
          const flags = { append: sent > 0, lastChunk: (sent += 1) === count };
          await this.#artifact(partsOf(typeof chunk === 'string' ? chunk : [chunk]), {
            artifactId,
            name,
            ...flags,
          });
        }
      },
      file: (bytes, about) => this.#artifact([{ raw: Buffer.from(bytes).toString('base64'), ...about }]),
      stall: () => this.#stall(),
      complete: async (message) => {
        await this.#step();
        this.end('COMPLETED', message);
      },
    };
  }

  async #play(script: Script): Promise<void> {
    try {
      await this.#step();
      this.#publishStatus('WORKING');
      const result = await script(this.#controls());
      if (result !== undefined) await this.#artifact(partsOf(result));
      await this.#step();
      this.end('COMPLETED');
    } catch (error) {
      this.end('FAILED', messageOf(error));
    }
  }
}
