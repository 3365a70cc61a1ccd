import { accessSync, constants, existsSync, readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { InboxOptions } from '../config/options.js';
import type { Settings } from '../config/settings.js';
import type { Handlers } from '../library/inbox.js';
import { patternsOf } from '../subscribers/handlers.js';
import { subscribeOptionsSchema } from '../subscribers/schemas.js';
import type { SubscribeOptions } from '../subscribers/types.js';
import { InboxError } from '../support/errors.js';
import { isObject } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { nameSchema, validate } from '../support/validate.js';

export interface FileSubscriber {
  name: string;
  handlers: Handlers;
  options: SubscribeOptions;
}

export interface HandlersFile extends Pick<InboxOptions, 'verify' | 'authorize'> {
  subscribers: FileSubscriber[];
}

const SHAPE =
  "must default-export handlers by subscriber name, such as { billing: { 'task.completed': save } }";

async function importFile(path: string): Promise<Record<string, unknown>> {
  const { createJiti } = await import('jiti');
  // The alias lets a file that is mounted on its own import this package.
  const alias = { 'a2a-inbox': createRequire(import.meta.url).resolve('a2a-inbox') };
  return createJiti(import.meta.url, { alias, fsCache: false }).import(path);
}

const INDEX_FILES = ['index.ts', 'index.js', 'index.mts', 'index.mjs'];

/** The file itself or, for a folder, the one that its package.json names as `main`, or else its index. */
function entryOf(path: string): string {
  if (!existsSync(path)) throw new Error('there is no such file');
  accessSync(path, constants.R_OK);
  if (!statSync(path).isDirectory()) return path;
  const manifest = join(path, 'package.json');
  const { main } = (existsSync(manifest) ? JSON.parse(legacyHookDecode(readFileSync(manifest))) : {}) as {
    main?: string;
  };
  const names = [...(main === undefined ? [] : [main]), ...INDEX_FILES];
  const entry = names.map((name) => join(path, name)).find(existsSync);
  if (entry === undefined) throw new Error(`the folder has none of ${names.join(', ')}`);
  return entry;
}

const ADVICE: Record<string, string> = {
  EACCES: '. The service runs as another user, so make it readable for all: chmod -R a+rX',
  MODULE_NOT_FOUND: '\nA folder of handlers needs its own node_modules: run "npm install" in it.',
};

/** Loads handlers, in JavaScript or TypeScript, from a file or a folder. They may also export `options`, `verify` and `authorize`. */
export async function loadHandlersFile(file: string, namedBy = '--handlers'): Promise<HandlersFile> {
  const path = resolve(file);
  try {
    const { default: given, options, verify, authorize } = await importFile(entryOf(path));
    for (const [name, hook] of Object.entries({ verify, authorize }))
      if (hook !== undefined && typeof hook !== 'function')
        throw new Error(`its export "${name}" must be a function`);
    // A file with no default export is its own default.
    const entries = Object.entries(isObject(given) ? given : {}).filter(
      ([, value]) => value !== verify && value !== authorize,
    );
    const isEmpty = entries.length === 0 && !verify && !authorize;
    if (isEmpty || !entries.every(([, handlers]) => isObject(handlers))) throw new Error(SHAPE);
    const subscribers = entries.map(([name, handlers]) => {
      patternsOf(handlers as Handlers);
      const own = isObject(options) ? options[name] : undefined;
      return {
        name: validate(nameSchema, name, name),
        handlers: handlers as Handlers,
        options: validate(subscribeOptionsSchema, own ?? {}, `options.${name}`),
      };
    });
    return { subscribers, verify, authorize } as HandlersFile;
  } catch (error) {
    const advice = ADVICE[(error as NodeJS.ErrnoException | undefined)?.code ?? ''] ?? '';
    throw new InboxError('invalid_setting', `${namedBy} ${path}: ${messageOf(error)}${advice}`);
  }
}

/** Undefined if `INBOX_HOOKS_FILE` is not set. */
export async function loadHooksFile({ hooksFile }: Settings): Promise<HandlersFile | undefined> {
  return hooksFile === undefined ? undefined : loadHandlersFile(hooksFile, 'INBOX_HOOKS_FILE');
}
