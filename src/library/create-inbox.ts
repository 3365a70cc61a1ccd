import type { InboxOptions } from '../config/options.js';
import { readSettings } from '../config/settings.js';
import { openRuntime } from '../runtime.js';
import { assembleInbox } from './assemble.js';
import type { Inbox } from './inbox.js';

/**
 * Connects to an inbox. It starts nothing but, with no Redis configured, the embedded one. `Data` types
 * the `data` that you attach to tasks. If Redis is away it resolves all the same, and keeps trying.
 *
 * @example
 * const inbox = await createInbox<{ orderId: number }>({ redis: 'redis://localhost' });
 */
export async function createInbox<Data = unknown>(options: InboxOptions = {}): Promise<Inbox<Data>> {
  return assembleInbox(await openRuntime(readSettings(options), options)) as Inbox<Data>;
}
