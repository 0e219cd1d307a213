// What commands, cells and files share: sources of input, and the keeping of output.
import { Blob } from "node:buffer";
import { StringDecoder } from "node:string_decoder";

import { asBuffer, ByteJoiner, type Data } from "./bytes.js";
import type { Call } from "./call.js";
import { type Output, Output_Stream } from "./generated/control_pb.js";

/** Text, bytes, a readable stream, or any iterable of chunks. */
export type Source = Data | Blob | Iterable<Data> | AsyncIterable<Data>;

export interface OutputOptions {
  /** Gets text as it comes, in chunks and not in lines. The guest waits for a promise that it returns. */
  onStdout?: ((text: string) => unknown) | undefined;
  onStderr?: ((text: string) => unknown) | undefined;
}

const MAX_KEPT_BYTES = 10 << 20;

export function chunksOf(source: Source): Iterable<Data> | AsyncIterable<Data> {
  if (typeof source === "string" || source instanceof ArrayBuffer || ArrayBuffer.isView(source))
    return [source];
  if (source instanceof Blob) return source.stream() as AsyncIterable<Uint8Array>;
  const object = Object(source) as object;
  if (Symbol.iterator in object || Symbol.asyncIterator in object) return source;
  throw new TypeError("expected a string, bytes, a stream or an iterable of chunks");
}

/** Text may have been cut between the two halves of a character, each of which would become U+FFFD. */
async function* wholeCharacters(chunks: Iterable<Data> | AsyncIterable<Data>): AsyncGenerator<Data, void> {
  let half = "";
  for await (const chunk of chunks) {
    if (typeof chunk === "string") {
      const text = half + chunk;
      half = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
      yield text.slice(0, text.length - half.length);
    } else {
      yield* [half, chunk];
      half = "";
    }
  }
  yield half;
}

/**
 * Sends the chunks and then their end, or as much as the call takes. If the source fails, so does the call,
 * which must not take part of its input for all of it.
 */
export async function feed(call: Call, chunks: Iterable<Data> | AsyncIterable<Data>): Promise<void> {
  try {
    for await (const chunk of wholeCharacters(chunks)) if (!(await call.write(asBuffer(chunk)))) return;
    call.endInput();
  } catch (error) {
    call.giveUp(error);
  }
}

/** Keeps the start of one stream, and passes all of it to a callback. */
class KeptStream {
  readonly kept = new ByteJoiner();
  truncated = false;
  readonly #decoder = new StringDecoder();

  constructor(private readonly callback: OutputOptions["onStdout"]) {}

  async add(chunk: Uint8Array): Promise<void> {
    const room = MAX_KEPT_BYTES - this.kept.length;
    this.kept.add(chunk.subarray(0, room));
    this.truncated ||= chunk.length > room;
    if (this.callback) await this.#pass(this.#decoder.write(asBuffer(chunk)));
  }

  end(): Promise<void> {
    return this.#pass(this.#decoder.end());
  }

  async #pass(text: string): Promise<void> {
    if (text) await this.callback?.(text);
  }
}

export class Capture {
  readonly #stdout: KeptStream;
  readonly #stderr: KeptStream;

  constructor({ onStdout, onStderr }: OutputOptions) {
    this.#stdout = new KeptStream(onStdout);
    this.#stderr = new KeptStream(onStderr);
  }

  get stdout(): Buffer {
    return this.#stdout.kept.bytes;
  }

  get stderr(): Buffer {
    return this.#stderr.kept.bytes;
  }

  get truncated(): boolean {
    return this.#stdout.truncated || this.#stderr.truncated;
  }

  add({ stream, data }: Output): Promise<void> {
    return (stream === Output_Stream.STDERR ? this.#stderr : this.#stdout).add(data);
  }

  async end(): Promise<void> {
    await this.#stdout.end();
    await this.#stderr.end();
  }
}
