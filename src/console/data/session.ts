import { Observable } from './observable.js';

const KEY = 'a2a-inbox-token';

/** Undefined where the browser forbids storage. The token then lasts until the page is reloaded. */
function storage(): Storage | undefined {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

export const token = new Observable(storage()?.getItem(KEY) ?? undefined);

/** Why the user was signed out, if not by choice. */
export const signOutReason = new Observable<string | undefined>(undefined);

export function setToken(value: string | undefined, reason?: string): void {
  if (value === undefined) storage()?.removeItem(KEY);
  else storage()?.setItem(KEY, value);
  signOutReason.set(reason);
  token.set(value);
}
