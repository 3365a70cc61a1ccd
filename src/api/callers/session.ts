import { Scope } from '../../access/scope.js';
import type { Caller } from '../../access/types.js';
import { assembleInbox } from '../../library/assemble.js';
import type { Inbox } from '../../library/inbox.js';
import type { Runtime } from '../../runtime.js';
import { InboxError } from '../../support/errors.js';
import type { Route } from '../route.js';
import { labelView } from './label-view.js';
import { taskView, withoutTerms, type InboxView } from './limits.js';
import { lacksRight, withinRights } from './rights.js';

/** A caller, with the inbox as its rights and limits let it be used. */
export class CallerSession {
  readonly #view: InboxView;
  readonly #prefix: string | undefined;

  constructor(
    runtime: Runtime,
    readonly caller: Caller,
  ) {
    const inbox = withinRights(assembleInbox(runtime, caller), caller);
    const scope = (caller.task ?? caller.labels) && new Scope(runtime, caller);
    this.#prefix = scope?.prefix;
    if (!scope) this.#view = inbox;
    else
      this.#view = caller.task
        ? taskView(inbox, scope, withoutTerms)
        : labelView(runtime, inbox, caller, scope);
  }

  /** Throws unless the caller may use the route. One that declares no right is refused. */
  inboxFor({ right, operationId }: Pick<Route, 'right' | 'operationId'>): Inbox {
    if (right === 'any') return this.#view as Inbox;
    if (!this.caller.can.includes(right)) throw lacksRight(right);
    if (!hasOperation(this.#view, operationId))
      throw new InboxError(
        'not_found',
        `There is no such route for a key that is limited to ${this.caller.task ? 'one task' : 'labels'}`,
      );
    return this.#view as Inbox;
  }

  /** JSON in which the ids that a limited key has chosen read as it gave them. */
  readonly stringify = (value: unknown): string => {
    const json = JSON.stringify(value);
    return this.#prefix === undefined ? json : json.replaceAll(`"${this.#prefix}`, '"');
  };
}

/** `operationId` is a method's name, such as `tasks.get`. */
export function hasOperation(view: InboxView, operationId: string): boolean {
  const step = (holder: unknown, name: string): unknown =>
    (holder as Record<string, unknown> | undefined)?.[name];
  return typeof operationId.split('.').reduce(step, view) === 'function';
}
