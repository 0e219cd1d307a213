// The byte stream to a server, and the frames on it.
import { spawn } from "node:child_process";
import { connect, Socket } from "node:net";

import { StartError } from "./errors.js";

export const MAX_FRAME = 1 << 20;
const LENGTH_BYTES = 4;
const KEPT_STDERR_CHARACTERS = 4096;
const EXIT_PATIENCE_MS = 30_000;
const STDERR_PATIENCE_MS = 100;
const MAX_SOCKET_PATH = 107;

export interface Transport {
  readonly requests: Socket;
  readonly responses: Socket;
  /** Settles when the other side has gone, with what it had to say. */
  readonly gone: Promise<string>;
  /** Whether this keeps Node from exiting. */
  hold(isHeld: boolean): void;
  /** Ends the stream, and lets the server finish. */
  end(): void;
  destroy(): void;
}

export function ignore(): void {
  // For an event or a rejection that is heard of in another way.
}

function next(emitter: NodeJS.EventEmitter, event: string): Promise<unknown> {
  return new Promise((resolve) => emitter.once(event, resolve));
}

function socketOf(stream: unknown): Socket {
  if (!(stream instanceof Socket))
    throw new StartError("this runtime does not give a child's streams as sockets");
  return stream;
}

/** Runs `trapbox serve --stdio`, or a launcher that does. */
export async function spawnServer(
  command: readonly string[],
  folder: string | undefined,
): Promise<Transport> {
  const [program = "", ...args] = command;
  // In a session of its own, Ctrl-C reaches only the owner, who may want to go on.
  const child = spawn(program, args, { cwd: folder, detached: true });
  if (child.pid === undefined) {
    const { code } = (await next(child, "error")) as NodeJS.ErrnoException;
    const advice = program === "trapbox" ? "; put it on PATH, or set TRAPBOX to its path" : "";
    throw new StartError(`cannot run ${program}: ${code ?? "it failed"}${advice}`);
  }
  const streams = [socketOf(child.stdin), socketOf(child.stdout), socketOf(child.stderr)] as const;
  const [requests, responses, errors] = streams;
  for (const each of [child, ...streams]) each.on("error", ignore);
  let lastWords = "";
  errors.setEncoding("utf8").on("data", (text: string) => {
    lastWords = (lastWords + text).slice(-KEPT_STDERR_CHARACTERS);
  });

  let timer: NodeJS.Timeout | undefined;
  const destroy = (): void => {
    child.kill("SIGKILL");
    for (const stream of streams) stream.destroy();
  };
  const destroyAfter = (milliseconds: number): void => {
    clearTimeout(timer);
    timer = setTimeout(destroy, milliseconds).unref();
  };
  const awaitEnd = async (): Promise<string> => {
    const errorsClosed = next(errors, "close");
    await Promise.all([next(child, "exit"), next(responses, "close")]);
    destroyAfter(STDERR_PATIENCE_MS); // a launcher may have left a child that has it
    await errorsClosed;
    clearTimeout(timer);
    return (
      lastWords.trim() || `the server exited with ${child.signalCode ?? `status ${child.exitCode ?? 0}`}`
    );
  };
  return {
    requests,
    responses,
    gone: awaitEnd(),
    hold(isHeld) {
      for (const each of [child, ...streams]) each[isHeld ? "ref" : "unref"]();
    },
    end() {
      requests.end();
      destroyAfter(EXIT_PATIENCE_MS);
    },
    destroy,
  };
}

/** To the socket of a running sandbox. Undefined if the path is too long, since Node would cut it short. */
export function connectSocket(path: string): Transport | undefined {
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH) return undefined;
  const socket = connect(path).on("error", ignore);
  return {
    requests: socket,
    responses: socket,
    gone: next(socket, "close").then(() => "the connection to the sandbox was lost"),
    hold: (isHeld) => socket[isHeld ? "ref" : "unref"](),
    end: () => socket.end(() => socket.destroy()),
    destroy: () => socket.destroy(),
  };
}

/** The parts are copied, so their owners may reuse them at once. */
export function writeFrame(stream: Socket, parts: Uint8Array[]): void {
  const size = parts.reduce((sum, part) => sum + part.length, 0);
  if (size > MAX_FRAME) throw new RangeError(`the request has ${size} bytes, and at most ${MAX_FRAME} fit`);
  const length = Buffer.allocUnsafe(LENGTH_BYTES);
  length.writeUInt32BE(size);
  stream.write(Buffer.concat([length, ...parts]));
}

/** Cuts a stream into frames. A frame is copied only if it came in several chunks. */
export class FrameReader {
  #chunks: Buffer[] = [];
  #held = 0;
  #wanted = LENGTH_BYTES;

  *framesIn(chunk: Buffer): Generator<Buffer> {
    this.#chunks.push(chunk);
    this.#held += chunk.length;
    if (this.#held < this.#wanted) return;
    let rest = this.#chunks.length > 1 ? Buffer.concat(this.#chunks) : chunk;
    while (rest.length >= (this.#wanted = sizeOfFirst(rest))) {
      yield rest.subarray(LENGTH_BYTES, this.#wanted);
      rest = rest.subarray(this.#wanted);
    }
    this.#chunks = rest.length ? [rest] : [];
    this.#held = rest.length;
  }
}

function sizeOfFirst(frames: Buffer): number {
  const length = frames.length < LENGTH_BYTES ? 0 : frames.readUInt32BE();
  if (length > MAX_FRAME) {
    const start = JSON.stringify(frames.toString("latin1", 0, 60));
    throw new Error(`not a frame: ${start}; does the launcher print to stdout?`);
  }
  return LENGTH_BYTES + length;
}
