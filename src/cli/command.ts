import { Command as BaseCommand, InvalidArgumentError } from 'commander';
import { InboxError } from '../support/errors.js';
import { printJson } from './output.js';
import { withInbox, type Session } from './session.js';

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

export function parseData(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError('It must be JSON.');
  }
}

/** Collects a repeated `name:value` flag. */
export function pair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([^:]+):(.*)$/s.exec(text) ?? [];
  // Commander's own error would repeat the value, which may be a secret.
  if (name === undefined || value === undefined)
    throw new InboxError('invalid_input', 'A header or a label must be given as name:value');
  return { ...earlier, [name.trim()]: value.trim() };
}

/** Adds what `--clear` names to a merge patch: `labels.tier` clears one label. */
export function withCleared<Changes extends object>(changes: Changes, fields: string[] = []): Changes {
  const all = { ...changes } as Record<string, unknown>;
  for (const field of fields) {
    const [, name = field, inner] = /^([^.]+)\.(.+)$/.exec(field) ?? [];
    all[name] = inner === undefined ? null : { ...(all[name] as object), [inner]: null };
  }
  return all as Changes;
}

/** Commander's command, with the flags and the steps that our commands share. */
export class Command extends BaseCommand {
  override createCommand(name?: string): Command {
    return new Command(name);
  }

  jsonFlag(): this {
    return this.option('--json', 'print JSON, for scripts');
  }

  listFlags(): this {
    return this.jsonFlag()
      .option('--limit <count>', 'at most this many', wholeNumber)
      .option('--cursor <cursor>', 'the next page');
  }

  /** The flags for what can be attached to a task. */
  termsFlags(): this {
    return this.option('--data <json>', 'your own value, which comes back on each event', parseData)
      .option('--label <key:value>', 'may be repeated', pair)
      .option('--deadline-ms <ms>', 'how long the agent may work in one turn', wholeNumber)
      .option('--input-deadline-ms <ms>', 'how long a question may wait', wholeNumber);
  }

  /**
   * Sets an action that uses the inbox. `work` gets the command's arguments, and then its flags without `--json`.
   * `show` gets the result and the same arguments, and prints for people. With `--json`, the result is printed instead.
   * Without `show`, `work` does its own printing.
   */
  run<Result>(
    work: (session: Session & { json: boolean }, ...args: never[]) => Promise<Result>,
    show?: (result: Result, ...args: never[]) => void,
  ): this {
    return this.action(() =>
      withInbox(async (session) => {
        const { json = false, ...flags } = this.opts<{ json?: boolean }>();
        const args = [...this.processedArgs, flags] as never[];
        const result = await work({ ...session, json }, ...args);
        if (json && show) printJson(result);
        else show?.(result, ...args);
      }),
    );
  }
}
