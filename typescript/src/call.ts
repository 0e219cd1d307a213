// One open call of the control protocol: its responses, its flow control in both directions, and its errors.
import { constants } from "node:os";

import type { MessageInitShape } from "@bufbuild/protobuf";

import { ByteJoiner } from "./bytes.js";
import { ApplyRefused, FileError, SandboxPaused, StartError, TooLarge, TrapboxError } from "./errors.js";
import * as proto from "./generated/control_pb.js";
import { type Abortable, Line } from "./waiting.js";

export type RequestBody = NonNullable<MessageInitShape<typeof proto.RequestSchema>["body"]>;
export type RequestOf<K extends RequestBody["case"]> = Extract<RequestBody, { case: K }>["value"];
export type Body = proto.Response["body"];
export type BodyOf<K extends Body["case"]> = {
  [B in Body as NonNullable<B["case"]>]: B["value"];
}[NonNullable<K>];

export const OUTPUT_WINDOW = 1 << 20;
export const INPUT_CHUNK = 256 << 10;
const JOINED_BELOW = 64 << 10;
const MAX_BACKLOG = 10_000;

type Parting = "cancel" | "leave";

export interface CallOptions extends Abortable {
  /** The file that the call's errors are about. */
  path?: string;
  /** For a call that has no window: the most output that it can have. */
  outputAllowed?: number;
  /** What to send at an abort, or when the input fails. */
  onAbort?: Parting;
  /** What to send when the reader stops early, as when a callback throws. */
  onBreak?: Parting;
  /** For a call whose responses need no credit: it stands for those that a slow reader has no room for. */
  overflow?: Body;
}

function errorFrom({ kind, number, message }: proto.Error, path: string | undefined): TrapboxError {
  if (kind === proto.Error_Kind.BAD_POLICY || kind === proto.Error_Kind.NO_INTERPRETER) {
    return new StartError(message, number);
  }
  if (kind === proto.Error_Kind.REFUSED) return new ApplyRefused(message);
  if (number === constants.errno.EBUSY && message.includes("the sandbox is paused"))
    return new SandboxPaused(message, number);
  if (number === constants.errno.EFBIG) return new TooLarge(message, number);
  if (number && path !== undefined) return new FileError(message, number, path);
  return new TrapboxError(message, number);
}

/** Iterating gives the responses, and throws an Error among them. Leaving the loop early gives up the call. */
export class Call implements AsyncIterable<Body> {
  readonly #send: (body: RequestBody) => void;
  readonly #options: CallOptions;
  readonly #changed = new Line<undefined>();
  #responses: Body[] = [];
  /** By stream, the Output in `#responses` to which more can be joined. */
  readonly #joinable = new Map<number, { output: proto.Output; data: ByteJoiner }>();
  #outputAllowed: number;
  #outputTaken = 0;
  #inputAllowed: number;
  #hasEnded = false;
  #isGivenUp = false;
  #failure: { reason: unknown } | undefined;

  constructor(send: (body: RequestBody) => void, inputWindow: number, options: CallOptions) {
    this.#send = send;
    this.#options = options;
    this.#inputAllowed = inputWindow;
    this.#outputAllowed = options.outputAllowed ?? OUTPUT_WINDOW;
    options.signal?.addEventListener("abort", this.#onAbort);
  }

  readonly #onAbort = (): void => this.giveUp(this.#options.signal?.reason);

  /** Sends a request that acts on this call. */
  tell(body: RequestBody): void {
    if (!this.#hasEnded) this.#send(body);
  }

  /** Cancels the call and drops its responses. Whoever reads them gets `reason` thrown. */
  giveUp(reason?: unknown, parting = this.#options.onAbort): void {
    this.#options.signal?.removeEventListener("abort", this.#onAbort);
    if (this.#isGivenUp) return;
    this.#isGivenUp = true;
    this.#failure = { reason };
    this.tell({ case: parting ?? "cancel", value: {} });
    for (const body of this.#responses.splice(0)) this.#take(body);
    this.#changed.giveAll(undefined);
  }

  cutOff(reason: Error): void {
    this.#hasEnded = true;
    this.#failure ??= { reason };
    this.#changed.giveAll(undefined);
  }

  deliver(body: Body, isLast: boolean): void {
    this.#hasEnded ||= isLast;
    if (body.case === "output" && (this.#outputAllowed -= body.value.data.length) < 0) {
      throw new Error("it sent more output than was asked for");
    }
    if (body.case === "error") this.cutOff(errorFrom(body.value, this.#options.path));
    else if (body.case === "credit") this.#inputAllowed += body.value.bytes;
    else if (this.#isGivenUp) this.#take(body);
    else if (body.case !== "output") this.#queue(body);
    else if (!this.#join(body.value)) this.#responses.push(body);
    this.#changed.giveAll(undefined);
  }

  #queue(body: Body): void {
    const { overflow } = this.#options;
    this.#joinable.clear(); // what is printed after a result comes after it
    if (!overflow || this.#responses.length < MAX_BACKLOG) this.#responses.push(body);
    else if (this.#responses.at(-1) !== overflow) this.#responses.push(overflow);
  }

  /** Or a guest that writes single bytes to a slow reader would cost us an object for each. */
  #join(output: proto.Output): boolean {
    const earlier = this.#joinable.get(output.stream);
    if (earlier && earlier.data.length < JOINED_BELOW) {
      earlier.output.data = earlier.data.add(output.data).bytes;
      return true;
    }
    this.#joinable.set(output.stream, { output, data: new ByteJoiner().add(output.data) });
    return false;
  }

  #take(body: Body): void {
    if (body.case !== "output") return;
    if (this.#joinable.get(body.value.stream)?.output === body.value)
      this.#joinable.delete(body.value.stream);
    this.#outputTaken += body.value.data.length;
    if (this.#outputTaken >= OUTPUT_WINDOW / 4 && !this.#options.outputAllowed) {
      this.tell({ case: "credit", value: { bytes: this.#outputTaken } });
      this.#outputAllowed += this.#outputTaken;
      this.#outputTaken = 0;
    }
  }

  /** The next response, or undefined after the last. */
  async next(): Promise<Body | undefined> {
    while (!this.#responses.length && !this.#hasEnded && !this.#failure) await this.#changed.wait();
    const body = this.#responses.shift();
    if (body) {
      this.#take(body);
      return body;
    }
    this.#options.signal?.removeEventListener("abort", this.#onAbort);
    if (this.#failure) throw this.#failure.reason;
    return undefined;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Body, void> {
    try {
      for (let body; (body = await this.next());) yield body;
    } finally {
      this.giveUp(undefined, this.#options.onBreak ?? "cancel");
    }
  }

  /** Waits for the end, and gives the first response of that kind. */
  async finish<K extends Body["case"]>(kind: K): Promise<BodyOf<K>> {
    let found: BodyOf<K> | undefined;
    for (let body; (body = await this.next());) if (body.case === kind) found ??= body.value as BodyOf<K>;
    return expected(found);
  }

  /** Sends input as the window allows. False if the call ended first. */
  async write(data: Uint8Array): Promise<boolean> {
    for (let rest = data; !this.#hasEnded && !this.#isGivenUp;) {
      if (!rest.length) return true;
      const size = Math.min(this.#inputAllowed, rest.length, INPUT_CHUNK);
      if (size) {
        this.#inputAllowed -= size;
        this.tell({ case: "input", value: { data: rest.subarray(0, size) } });
        rest = rest.subarray(size);
      } else {
        await this.#changed.wait();
      }
    }
    return false;
  }

  endInput(): void {
    if (!this.#isGivenUp) this.tell({ case: "input", value: { end: true } });
  }
}

export function expected<T>(response: T | undefined): T {
  if (response === undefined) throw new TrapboxError("the server ended a call without its result");
  return response;
}
