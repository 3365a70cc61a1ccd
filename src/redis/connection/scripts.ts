import { readFileSync } from 'node:fs';
import { pack } from 'msgpackr';
import { isObject } from '../../support/objects.js';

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
  commit: [JOURNAL, TALLY, BACKLOG, STORAGE, 'stores/subjects/commit'],
  remove: [BACKLOG, STORAGE, 'stores/subjects/remove'],
  pack: [STORAGE, 'stores/subjects/pack'],
  unpack: [STORAGE, 'stores/subjects/unpack'],
  archive: [STORAGE, 'stores/subjects/archive'],
  enlist: [BACKLOG, 'stores/deliveries/enlist'],
  delist: [BACKLOG, 'stores/deliveries/delist'],
  retry: [BACKLOG, 'stores/deliveries/retry'],
  replay: [BACKLOG, 'stores/deliveries/replay'],
  claim: [BACKLOG, LANES, 'stores/deliveries/claim'],
  settle: [BACKLOG, LANES, 'stores/deliveries/settle'],
  resolveDead: [BACKLOG, 'stores/deliveries/resolve-dead'],
  log: [JOURNAL, TALLY, 'stores/notifications/log'],
  lease: ['stores/schedule/lease'],
  holdStreams: ['stores/schedule/hold-streams'],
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

/**
 * Each script's result is packed like its arguments, together with any damage that did not stop it.
 * Lua has no null, so "nothing" comes back as false.
 */
export function scriptSources(): [ScriptName, string][] {
  return Object.entries(SCRIPTS).map(([name, files]) => {
    const body = ['connection/args', ...files].map(readLua).join('\n');
    return [
      name as ScriptName,
      `${readLua('connection/keys')}\nlocal function script() ${body} end return cmsgpack.pack({ script() or false, faults[1] })`,
    ];
  });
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
