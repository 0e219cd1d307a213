// One connection of the control protocol: which call each response is for. See docs/reference/protocol.md.
import { create, type DescField, fromBinary, ScalarType, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

import { type Body, type BodyOf, Call, type CallOptions, type RequestBody } from "./call.js";
import { asError, SandboxEnded } from "./errors.js";
import {
  Error_Kind,
  InputSchema,
  RequestSchema,
  type Response,
  ResponseSchema,
} from "./generated/control_pb.js";
import { FrameReader, type Transport, writeFrame } from "./transport.js";
import { Line } from "./waiting.js";

const MAX_CALLS = 256;
const SCALAR_TYPES = new Map([
  [ScalarType.BOOL, "boolean"],
  [ScalarType.UINT32, "number"],
  [ScalarType.STRING, "string"],
]);

/** For callers without types: the encoder would take "false" for true, and "755" for a number. */
function checkTypes(body: RequestBody): void {
  const fields = body.case ? RequestSchema.field[body.case].message?.fields : undefined;
  for (const { localName, scalar, fieldKind } of fields ?? []) {
    const wanted = fieldKind === "scalar" ? SCALAR_TYPES.get(scalar) : undefined;
    const value = (body.value as Record<string, unknown>)[localName];
    if (wanted && value != null && typeof value !== wanted) {
      throw new TypeError(`${localName} must be a ${wanted}, not ${typeof value}`);
    }
  }
}

/** toBinary would copy the data of an Input three times, so of that only the start is encoded. */
function encode(id: bigint, body: RequestBody): Uint8Array[] {
  if (body.case !== "input" || !body.value.data || body.value.end) {
    return [toBinary(RequestSchema, create(RequestSchema, { id, body }))];
  }
  const { data } = body.value;
  const startOf = ({ number }: DescField, size: number) =>
    new BinaryWriter().tag(number, WireType.LengthDelimited).uint32(size).finish();
  const inner = startOf(InputSchema.field.data, data.length);
  const outer = startOf(RequestSchema.field.input, inner.length + data.length);
  return [toBinary(RequestSchema, create(RequestSchema, { id })), outer, inner, data];
}

export class Connection {
  /** The bytes of input that each call may have outstanding. The Welcome says. */
  inputWindow = 0;
  /** Settles when the server has gone and every call has ended. */
  readonly gone: Promise<void>;

  readonly #transport: Transport;
  readonly #calls = new Map<bigint, Call>();
  readonly #line = new Line<undefined>();
  #freeSlots = MAX_CALLS;
  #lastId = 0n;
  #ending: { message: string; reason: string } | undefined;

  constructor(transport: Transport) {
    this.#transport = transport;
    const reader = new FrameReader();
    transport.responses.on("data", (chunk: Buffer) => {
      try {
        for (const frame of reader.framesIn(chunk)) this.#receive(fromBinary(ResponseSchema, frame));
      } catch (error) {
        this.destroy(`bad data from the server: ${asError(error).message}`);
      }
    });
    this.gone = transport.gone.then((lastWords) => {
      this.#ending ??= { message: lastWords, reason: "error" };
      for (const call of this.#calls.values()) call.cutOff(this.#ended());
      this.#calls.clear();
      this.#line.giveAll(undefined);
    });
  }

  get alive(): boolean {
    return !this.#ending;
  }

  /** Begins a call, once there is room for one. */
  async open(body: RequestBody, options: CallOptions = {}): Promise<Call> {
    options.signal?.throwIfAborted();
    checkTypes(body);
    if (this.#ending) throw this.#ended();
    if (this.#freeSlots) this.#freeSlots--;
    else await this.#line.wait(options.signal);
    const id = ++this.#lastId;
    try {
      options.signal?.throwIfAborted();
      if (!this.alive) throw this.#ended();
      this.#send(id, body);
    } catch (error) {
      this.#freeSlot();
      throw error;
    }
    const call = new Call((more) => this.#send(id, more), this.inputWindow, options);
    if (this.#calls.set(id, call).size === 1) this.#transport.hold(true);
    return call;
  }

  /** Makes a call, and gives its first response of that kind once it has ended. */
  async ask<K extends Body["case"]>(body: RequestBody, kind: K, options?: CallOptions): Promise<BodyOf<K>> {
    return (await this.open(body, options)).finish(kind);
  }

  /** Makes a call, and gives all its responses of that kind. */
  async askAll<K extends Body["case"]>(
    body: RequestBody,
    kind: K,
    options?: CallOptions,
  ): Promise<BodyOf<K>[]> {
    const found: BodyOf<K>[] = [];
    for await (const response of await this.open(body, options)) {
      if (response.case === kind) found.push(response.value as BodyOf<K>);
    }
    return found;
  }

  close(message = "the sandbox is closed", reason = "stopped"): Promise<void> {
    if (!this.#ending) {
      this.#ending = { message, reason };
      this.#transport.hold(true);
      this.#transport.end();
    }
    return this.gone;
  }

  destroy(message: string): void {
    this.#ending ??= { message, reason: "error" };
    this.#transport.destroy();
  }

  #ended(): SandboxEnded {
    return new SandboxEnded(this.#ending?.message ?? "", this.#ending?.reason ?? "error");
  }

  #freeSlot(): void {
    if (!this.#line.give(undefined)) this.#freeSlots++;
  }

  #send(id: bigint, body: RequestBody): void {
    if (this.#ending) return;
    writeFrame(this.#transport.requests, encode(id, body));
  }

  #receive({ id, last, body }: Response): void {
    if (body.case === "ended") {
      void this.close(`the sandbox has ended: ${body.value.reason}`, body.value.reason);
      return;
    }
    if (body.case === "error" && !id) throw new Error(body.value.message);
    // Such a call is cut off when the server has gone, by when the reason is known.
    if (body.case === "error" && body.value.kind === Error_Kind.ENDED) return;
    this.#calls.get(id)?.deliver(body, last);
    if (last && this.#calls.delete(id)) {
      // An idle sandbox does not keep Node from exiting.
      if (!this.#calls.size && this.alive) this.#transport.hold(false);
      this.#freeSlot();
    }
  }
}
