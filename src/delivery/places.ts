/** Lets only so many runs be with a subscriber at once. The others wait in line. */
export class Places {
  #taken = 0;
  readonly #line: ((isGiven: boolean) => void)[] = [];

  constructor(private readonly count: number) {}

  /** Whether the caller has a place, which it must then `leave`. Most need not wait, and get no promise. */
  take(): true | Promise<boolean> {
    if (this.#taken >= this.count) return new Promise((resolve) => this.#line.push(resolve));
    this.#taken += 1;
    return true;
  }

  leave(): void {
    const next = this.#line.shift();
    if (next) next(true);
    else this.#taken -= 1;
  }

  /** Tells every run in the line that it gets no place. */
  clearLine(): void {
    for (const waiting of this.#line.splice(0)) waiting(false);
  }
}
