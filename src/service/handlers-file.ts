import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InboxError } from '../support/errors.js';
import type { Handlers } from '../library/inbox.js';
import { patternsOf } from '../subscribers/handlers.js';
import { subscribeOptionsSchema } from '../subscribers/schemas.js';
import type { SubscribeOptions } from '../subscribers/types.js';
import { isObject } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { nameSchema, validate } from '../support/validate.js';

export interface FileSubscriber {
  name: string;
  handlers: Handlers;
  options: SubscribeOptions;
}

const SHAPE =
  "must default-export handlers by subscriber name, such as { billing: { 'task.completed': save } }";

async function importFile(path: string): Promise<Record<string, unknown>> {
  const { createJiti } = await import('jiti');
  // The alias lets a file that is mounted on its own import this package.
  const alias = { 'a2a-inbox': fileURLToPath(new URL('../index.js', import.meta.url)) };
  return createJiti(import.meta.url, { alias, fsCache: false }).import(path);
}

/** Loads a JavaScript or TypeScript file of handlers. Its `options` export may hold each subscriber's options. */
export async function loadHandlersFile(file: string): Promise<FileSubscriber[]> {
  const path = resolve(file);
  try {
    if (!existsSync(path)) throw new Error('there is no such file');
    const { default: subscribers, options } = await importFile(path);
    const entries = isObject(subscribers) ? Object.entries(subscribers) : [];
    if (entries.length === 0 || !entries.every(([, handlers]) => isObject(handlers))) throw new Error(SHAPE);
    return entries.map(([name, handlers]) => {
      patternsOf(handlers as Handlers);
      const own = isObject(options) ? options[name] : undefined;
      return {
        name: validate(nameSchema, name, name),
        handlers: handlers as Handlers,
        options: validate(subscribeOptionsSchema, own ?? {}, `options.${name}`),
      };
    });
  } catch (error) {
    throw new InboxError('invalid_setting', `--handlers ${path}: ${messageOf(error)}`);
  }
}
