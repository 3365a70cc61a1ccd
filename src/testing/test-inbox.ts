import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { newSecret } from '../config/data-folder.js';
import type { InboxOptions } from '../config/options.js';
import { readSettings, type Settings } from '../config/settings.js';
import type { Inbox } from '../library/inbox.js';
import { socketPath } from '../redis/connection/embedded-server.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { startService, type Service } from '../service/service.js';
import { patternSchema } from '../subscribers/schemas.js';
import { pollFor } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { uniqueId } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { periodSchema, timeoutSchema, validate } from '../support/validate.js';
import { isMatch, type EventPattern, type InboxEvent } from '../tasks/events.js';

export interface TestInbox<Data = unknown> extends Inbox<Data> {
  /** Where its HTTP API and console are. */
  readonly url: string;
  /** The settings with which another process joins this inbox, `INBOX_API_TOKEN` included. */
  readonly env: Record<string, string>;
  /**
   * The oldest event of this type or pattern that `next` has not given yet. It resolves once your handlers have had
   * their try at it. Throws `wait_timeout` after `timeoutMs`, by default 30 s.
   */
  next<Pattern extends EventPattern>(
    pattern: Pattern,
    options?: { timeoutMs?: number },
  ): Promise<InboxEvent<Pattern, Data>>;
  /** Moves the clock on in one jump. Resolves once the deadlines, retries and polls that this makes due have run. */
  advance(ms: number): Promise<void>;
}

const nextOptionsSchema = z.strictObject({ timeoutMs: timeoutSchema.optional() });

/** Waits until nothing more happens by itself. It gives up on a handler that hangs, which may be what is tested. */
async function settle({ runner, store: { queues } }: Runtime): Promise<void> {
  const deadline = performance.now() + TIMINGS.testing.settleTimeoutMs;
  const left = (): number => deadline - performance.now();
  while (left() > 0) {
    const jobs = await pollFor(() => queues.countIfDrained(), left());
    // A poll finds the work whose signal is still on its way.
    runner.pollAll();
    await pollFor(async () => runner.isIdle || undefined, left());
    if (jobs === (await queues.countIfDrained())) return;
  }
}

/** Keeps every event from now on, so that a test need not begin to wait before the event comes. */
async function recordEvents({ inbox, runtime }: Service): Promise<TestInbox['next']> {
  const stream = inbox.events.stream()[Symbol.asyncIterator]();
  // The first item only fixes where the stream begins.
  await stream.next();
  const events: InboxEvent[] = [];
  let ended: unknown;
  const read = async (): Promise<never> => {
    for await (const { event } of { [Symbol.asyncIterator]: () => stream }) if (event) events.push(event);
    throw new InboxError('closed', 'The inbox is closed');
  };
  read().catch((error: unknown) => (ended = error));

  return async (pattern, options = {}) => {
    validate(patternSchema, pattern, 'pattern');
    const { timeoutMs = TIMINGS.testing.eventTimeoutMs } = validate(nextOptionsSchema, options);
    const event = await pollFor(async () => {
      if (ended !== undefined) throw ended;
      const index = events.findIndex(({ type }) => isMatch([pattern], type));
      return index === -1 ? undefined : events.splice(index, 1)[0];
    }, timeoutMs);
    if (!event) {
      const others = [...new Set(events.map(({ type }) => type))].join(', ') || 'none';
      throw new InboxError('wait_timeout', `No ${pattern} came in ${timeoutMs} ms. Other events: ${others}`);
    }
    await settle(runtime);
    return event as InboxEvent<typeof pattern>;
  };
}

function envOf(settings: Settings): Record<string, string> {
  return compact({
    REDIS_URL: settings.redis ?? `unix://${socketPath(settings.dataDir)}`,
    INBOX_KEY_PREFIX: settings.keyPrefix,
    INBOX_SECRET: settings.secret,
    INBOX_API_TOKEN: settings.apiToken,
    INBOX_ARCHIVE_URL: settings.archiveUrl,
  }) as Record<string, string>;
}

/**
 * A whole inbox on loopback, with a Redis of its own that `close` throws away. It reads neither the environment nor
 * `.env`, so a test cannot reach your real one.
 *
 * @example
 * const inbox = await testInbox();
 * await inbox.advance(3 * DAY);
 * const { task } = await inbox.next('task.overdue');
 */
export async function testInbox<Data = unknown>(
  options: Omit<InboxOptions, 'dataDir'> = {},
): Promise<TestInbox<Data>> {
  const dataDir = mkdtempSync(join(tmpdir(), 'a2a-inbox-'));
  let service: Service | undefined;
  const stop = async (): Promise<void> => {
    await service?.stop();
    rmSync(dataDir, { recursive: true, force: true, maxRetries: 5 });
  };
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => (closed ??= stop());
  try {
    const defaults = {
      PORT: '0',
      LOG_LEVEL: 'warn',
      INBOX_PARTITIONS: '1',
      INBOX_KEY_PREFIX: `test-${uniqueId()}`,
      INBOX_SECRET: newSecret(),
      INBOX_API_TOKEN: newSecret(),
    };
    const settings = readSettings({ ...options, dataDir }, defaults);
    const { logger, verify, authorize } = options;
    const { inbox, runtime, url, started } = (service = await startService(settings, {
      logger,
      verify,
      authorize,
    }));
    // The service would wait for ever for a Redis that is away.
    await runtime.store.db.ping();
    await started;
    await runtime.liveness.moveClock(0);

    let moved = Promise.resolve();
    const move = async (ms: number): Promise<void> => {
      // A jump under a running handler would end its lease, and the event would come again.
      await settle(runtime);
      await runtime.liveness.moveClock(ms);
      await settle(runtime);
    };
    const advance = async (ms: number): Promise<void> => {
      validate(periodSchema, ms, 'ms');
      await (moved = moved.catch(() => undefined).then(() => move(ms)));
    };
    const next = await recordEvents(service);
    const kit: TestInbox = {
      ...inbox,
      url,
      env: envOf(settings),
      next,
      advance,
      close,
      [Symbol.asyncDispose]: close,
    };
    return kit as TestInbox<Data>;
  } catch (error) {
    await close();
    throw error;
  }
}
