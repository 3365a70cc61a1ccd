import { readFileSync } from 'node:fs';
import { pack, Unpackr } from 'msgpackr';
import type { Clock } from '../../scheduling/clock.js';
import { isObject } from '../../support/objects.js';
import type { Client } from './connect.js';

const BACKLOG = 'stores/deliveries/backlog';
const JOURNAL = 'stores/journal';
const LANES = 'stores/deliveries/lanes';
const STORAGE = 'stores/subjects/storage';
const TALLY = 'stores/notifications/tally';

/** Each script's files under `src/redis`, its own last. All begin with `keys.lua` and `args.lua`. */
const SCRIPTS = {
  write: ['connection/write'],
  pulse: ['connection/pulse'],
  permissions: ['connection/permissions'],
  peekJobs: ['queue/peek-jobs'],
  dropJobs: ['queue/drop-jobs'],
  read: ['stores/subjects/read'],
  commit: [JOURNAL, TALLY, BACKLOG, 'stores/deliveries/open-lanes', STORAGE, 'stores/subjects/commit'],
  remove: [BACKLOG, STORAGE, 'stores/subjects/remove'],
  pack: [STORAGE, 'stores/subjects/pack'],
  unpack: [STORAGE, 'stores/subjects/unpack'],
  archive: [STORAGE, 'stores/subjects/archive'],
  file: [STORAGE, 'stores/subjects/file'],
  enlist: [BACKLOG, 'stores/deliveries/enlist'],
  delist: [BACKLOG, 'stores/deliveries/delist'],
  retry: [BACKLOG, 'stores/deliveries/retry'],
  replay: [BACKLOG, 'stores/deliveries/replay'],
  claim: [BACKLOG, LANES, 'stores/deliveries/claim'],
  record: [BACKLOG, LANES, 'stores/deliveries/record'],
  resolveDead: [BACKLOG, 'stores/deliveries/resolve-dead'],
  log: [JOURNAL, TALLY, 'stores/notifications/log'],
  take: ['stores/schedule/take'],
  move: ['stores/schedule/move'],
  count: ['stores/count'],
};

export type ScriptName = keyof typeof SCRIPTS;
export type Arg = string | number;
export type Command = Arg[];

const readLua = (name: string): string => readFileSync(new URL(`../${name}.lua`, import.meta.url), 'utf8');

/** What a script gives in place of a result that a damaged key made impossible. */
export interface Damaged {
  damaged: string;
}

export const isDamaged = (result: unknown): result is Damaged => isObject(result) && 'damaged' in result;

const results = new Unpackr({ useRecords: false, int64AsType: 'number' });
let sources: [name: string, lua: string][] | undefined;

/**
 * Each script's result is packed like its arguments, together with any damage that did not stop it.
 * Lua has no null, so "nothing" comes back as false.
 */
function sourceOf(files: string[]): string {
  const body = ['connection/args', ...files].map(readLua).join('\n');
  return `${readLua('connection/keys')}\nlocal function script() ${body} end return cmsgpack.pack({ script() or false, faults[1] })`;
}

export function defineScripts<Given extends Client>(client: Given): Given {
  sources ??= Object.entries(SCRIPTS).map(([name, files]) => [name, sourceOf(files)]);
  for (const [name, lua] of sources) client.defineCommand(`inbox_${name}`, { lua, numberOfKeys: 2 });
  return client;
}

/**
 * A script declares two keys that never exist, which makes a cluster refuse it while their slot is being moved. With
 * one, it would run on the new node and see only what had got there.
 */
export async function runScript<T>(
  client: Client,
  name: ScriptName,
  { base }: { base: string },
  [args, ...binary]: Buffer[],
  { aheadMs }: Clock,
): Promise<[result: T, damage?: string]> {
  const commands = client as unknown as Record<string, (...args: unknown[]) => Promise<Buffer>>;
  const packed = await commands[`inbox_${name}Buffer`]!(base, `${base}-`, args, aheadMs, ...binary);
  return results.unpack(packed) as [T, string?];
}

/** Builds a script's arguments in the form that `args.lua` reads. */
export class Args {
  readonly #values: Arg[];

  constructor(...values: Arg[]) {
    this.#values = values;
  }

  add(...values: Arg[]): this {
    this.#values.push(...values);
    return this;
  }

  list(items: readonly Arg[]): this {
    this.#values.push(items.length);
    for (const item of items) this.#values.push(item);
    return this;
  }

  commands(commands: Command[]): this {
    this.#values.push(commands.length);
    for (const command of commands) this.list(command);
    return this;
  }

  pack(): Buffer {
    return pack(this.#values);
  }

  /** A list of whatever `fill` adds. */
  group(fill: () => void): this {
    const start = this.#values.push(0);
    fill();
    this.#values[start - 1] = this.#values.length - start;
    return this;
  }
}
