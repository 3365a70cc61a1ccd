interface Waiting<Item, Result> {
  item: Item;
  weight: number;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

const MAX_ITEMS = 256;
const MAX_WEIGHT = 1 << 20;

/**
 * Group commit: one batch is in flight at a time, and what arrives meanwhile forms the next.
 * Order is kept, and a lone item waits for no timer.
 */
export class Batcher<Item, Result = void> {
  readonly #waiting: Waiting<Item, Result>[] = [];
  #running = false;

  constructor(private readonly flush: (items: Item[], weight: number) => Promise<Result[] | void>) {}

  /** `weight` is the item's size in bytes, where that matters. */
  add(item: Item, weight = 0): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ item, weight, resolve, reject });
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#running || this.#waiting.length === 0) return;
    this.#running = true;
    setImmediate(() => void this.#run());
  }

  async #run(): Promise<void> {
    const { batch, weight } = this.#take();
    try {
      const results = await this.flush(
        batch.map(({ item }) => item),
        weight,
      );
      batch.forEach(({ resolve }, index) => resolve(results?.[index] as Result));
    } catch (error) {
      // Those behind it would only wait out the same fault.
      for (const { reject } of [...batch, ...this.#waiting.splice(0)]) reject(error);
    }
    this.#running = false;
    this.#schedule();
  }

  #take(): { batch: Waiting<Item, Result>[]; weight: number } {
    let count = 0;
    let weight = 0;
    for (const next of this.#waiting) {
      if (count === MAX_ITEMS || weight >= MAX_WEIGHT) break;
      count += 1;
      weight += next.weight;
    }
    return { batch: this.#waiting.splice(0, count), weight };
  }
}
