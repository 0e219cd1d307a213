// Pools of sandboxes that have been started ahead. Each is lent once, and ends when it is closed.
import { availableParallelism } from "node:os";

import type { CodeOptions } from "./cells.js";
import { asError, StartError, TrapboxError } from "./errors.js";
import { parseSize, type Size, UNLIMITED } from "./quantities.js";
import type { Execution } from "./results.js";
import { Sandbox } from "./sandbox.js";
import { type SandboxOptions, serverOf, type Settings } from "./settings.js";
import { type Abortable, keepingAlive, Line } from "./waiting.js";

export interface PoolOptions extends Omit<SandboxOptions, "keep" | "detach"> {
  /** The most that the memory limits of all its sandboxes, warm and lent, may add up to. */
  memoryBudget?: Size;
}

const MAX_STARTING = Math.min(availableParallelism(), 4);
const CANNOT_KEEP = "a pool cannot use keep or detach: each of its sandboxes is used once";
const CLOSED = "the pool is closed";

export class Pool implements AsyncDisposable {
  readonly #settings: Settings;
  readonly #size: number;
  readonly #capacity: number;
  /** A failed start takes a sandbox's place. So a taker hears of it, and nothing is tried again before then. */
  #shelf: (Sandbox | Error)[] = [];
  /** Warm or lent. */
  readonly #live = new Set<Sandbox>();
  readonly #starting = new Set<Promise<void>>();
  readonly #takers = new Line<Sandbox | Error>();
  readonly #closing = new AbortController();

  private constructor(settings: Settings, size: number, capacity: number) {
    this.#settings = settings;
    this.#size = size;
    this.#capacity = capacity;
  }

  /**
   * Keeps `size` clean sandboxes ready, each with Python started unless `preload` is null. It waits for the
   * first, so that a bad policy or module is thrown here.
   */
  static async create(size = 2, options: PoolOptions = {}): Promise<Pool> {
    const { memoryBudget = UNLIMITED, preload = [], signal, ...others } = options;
    if (!Number.isInteger(size) || size < 1) throw new RangeError("a pool's size is a whole number above 0");
    const budget = parseSize(memoryBudget, "memoryBudget");
    const settings: Settings = { server: serverOf(others), options: { ...others, preload } };
    if (settings.options.keep ?? settings.options.detach) throw new TypeError(CANNOT_KEEP);
    const first = await Sandbox.start(settings, signal);
    try {
      if (first.id) throw new StartError(CANNOT_KEEP); // from a policy file
      const limit = (await first.status({ signal })).memoryLimit ?? Infinity;
      if (limit > budget)
        throw new StartError(`memoryBudget is ${budget} bytes, but one sandbox may use ${limit}`);
      const pool = new Pool(settings, size, budget === Infinity ? Infinity : Math.floor(budget / limit));
      pool.#shelve(first);
      pool.#fill();
      return pool;
    } catch (error) {
      await first.close();
      throw error;
    }
  }

  /** How many sandboxes are ready. */
  get warm(): number {
    return this.#shelf.filter((item) => item instanceof Sandbox).length;
  }

  /** A sandbox that nobody has used, once there is room for it. Close it to make room. */
  async take({ signal }: Abortable = {}): Promise<Sandbox> {
    for (;;) {
      signal?.throwIfAborted();
      if (this.#closing.signal.aborted) throw new TrapboxError(CLOSED);
      const next = this.#shelf.shift() ?? keepingAlive(this.#takers.wait(signal));
      // To start a process blocks this thread for milliseconds, so the taker goes first.
      setImmediate(() => this.#fill());
      const item = await next;
      if (item instanceof Error) throw item;
      if (item.alive) return item;
    }
  }

  /** Lends a sandbox to the function, and closes it afterwards. */
  async use<T>(work: (box: Sandbox) => Promise<T>, options?: Abortable): Promise<T> {
    const box = await this.take(options);
    try {
      return await work(box);
    } finally {
      await box.close();
    }
  }

  /** Runs code in a sandbox of its own. */
  runCode(code: string, options: CodeOptions = {}): Promise<Execution> {
    return this.use((box) => box.runCode(code, options), options);
  }

  /** Ends all of the pool's sandboxes, also those that are lent. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#takers.giveAll(new TrapboxError(CLOSED));
    await Promise.all(this.#starting);
    this.#shelf = [];
    await Promise.all([...this.#live].map((box) => box.close()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #fill(): void {
    while (
      !this.#closing.signal.aborted &&
      this.#starting.size < MAX_STARTING &&
      this.#starting.size + this.#shelf.length < this.#size + this.#takers.length &&
      this.#starting.size + this.#live.size < this.#capacity
    ) {
      const start = Sandbox.start(this.#settings, this.#closing.signal)
        .catch(asError)
        .then((item) => {
          this.#starting.delete(start);
          this.#shelve(item);
          this.#fill();
        });
      this.#starting.add(start);
    }
  }

  #shelve(item: Sandbox | Error): void {
    if (item instanceof Sandbox) {
      this.#live.add(item);
      void item.closed.then(() => {
        this.#live.delete(item);
        this.#fill();
      });
    }
    if (!this.#takers.give(item)) this.#shelf.push(item);
  }
}
