import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that lives outside any component. */
export class Observable<Value> {
  readonly #listeners = new Set<() => void>();
  #value: Value;

  constructor(value: Value) {
    this.#value = value;
  }

  get value(): Value {
    return this.#value;
  }

  set(value: Value): void {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  /** Returns the function that stops listening. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useObserved<Value>(observable: Observable<Value>): Value {
  const [, redraw] = useState({});
  useLayoutEffect(() => observable.listen(() => redraw({})), [observable]);
  return observable.value;
}
