// Waits that an AbortSignal can end.

export interface Abortable {
  /** Aborting ends the operation, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Stops waiting when the signal is aborted. The work itself goes on. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  signal.throwIfAborted();
  let stop = (): void => undefined;
  const aborted = new Promise<void>((resolve) => (stop = resolve));
  signal.addEventListener("abort", stop);
  try {
    await Promise.race([work, aborted]);
    signal.throwIfAborted();
    return await work;
  } finally {
    signal.removeEventListener("abort", stop);
  }
}

/** For a wait that no open handle stands behind: Node would exit in the middle of it. */
export function keepingAlive<T>(work: Promise<T>): Promise<T> {
  const timer = setInterval(() => undefined, 3_600_000);
  return work.finally(() => clearInterval(timer));
}

/** Those who wait for something, in the order of their coming. */
export class Line<T> {
  readonly #waiters = new Set<(value: T) => void>();

  get length(): number {
    return this.#waiters.size;
  }

  /** An abort takes the caller out of the line at once, so nothing is given to one who has left. */
  wait(signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const leave = (): void => {
        this.#waiters.delete(take);
        reject(signal?.reason as Error);
      };
      const take = (value: T): void => {
        signal?.removeEventListener("abort", leave);
        resolve(value);
      };
      signal?.addEventListener("abort", leave, { once: true });
      this.#waiters.add(take);
    });
  }

  /** To the first in line. False if nobody waits. */
  give(value: T): boolean {
    for (const take of this.#waiters) {
      this.#waiters.delete(take);
      take(value);
      return true;
    }
    return false;
  }

  giveAll(value: T): void {
    while (this.give(value));
  }
}
