import { readFileSync } from 'node:fs';
import { pack } from 'msgpackr';
import { isObject } from '../support/objects.js';

/** Each script, with the files that it builds on beside `keys.lua` and `args.lua`. */
const SCRIPTS = {
  read: [],
  commit: ['tally', 'backlog'],
  log: ['tally'],
  remove: ['backlog'],
  claim: ['backlog', 'lanes'],
  settle: ['backlog', 'lanes'],
  revive: ['backlog'],
  enlist: ['backlog'],
  write: [],
  pulse: [],
  permissions: [],
  lease: [],
  peek: [],
  absorb: [],
};

export type ScriptName = keyof typeof SCRIPTS;
export type Arg = string | number;
export type Command = Arg[];

const readLua = (name: string): string => readFileSync(new URL(`lua/${name}.lua`, import.meta.url), 'utf8');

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
  return Object.entries(SCRIPTS).map(([name, uses]) => {
    const body = ['args', ...uses, name].map(readLua).join('\n');
    return [
      name as ScriptName,
      `${readLua('keys')}\nlocal function script() ${body} end return cmsgpack.pack({ script() or false, faults[1] })`,
    ];
  });
}

/** Builds a script's arguments in the form that `lua/args.lua` reads. */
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
