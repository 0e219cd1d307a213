// A command that has been started: its input, its output and its end.
import { constants } from "node:os";

import { asBuffer, type Data } from "./bytes.js";
import { type Call, expected } from "./call.js";
import { TrapboxError } from "./errors.js";
import { type Exit, Signal_Target, type Started } from "./generated/control_pb.js";
import { accountOf, type CommandResult } from "./results.js";
import { Capture, type OutputOptions } from "./streams.js";
import { ignore } from "./transport.js";
import { type Abortable, unlessAborted } from "./waiting.js";

export interface TerminalSize {
  rows: number;
  columns: number;
}

const DROPS_OUTPUT = "what the command left running goes on, but its later output is dropped";
const LAST_SIGNAL = 64;
const MAX_TERMINAL_SIDE = 0xffff;

/** @internal */
export function checkedSize({ rows, columns }: TerminalSize): TerminalSize {
  if (![rows, columns].every((side) => Number.isInteger(side) && side > 0 && side <= MAX_TERMINAL_SIDE)) {
    throw new RangeError(`a terminal's size is { rows, columns }, each from 1 to ${MAX_TERMINAL_SIDE}`);
  }
  return { rows, columns };
}

/** @internal */
export async function collect(call: Call, output: Capture): Promise<CommandResult> {
  let exit: Exit | undefined;
  for await (const response of call) {
    if (response.case === "output") await output.add(response.value);
    else if (response.case === "exit") exit = response.value;
    else if (response.case === "done")
      throw new TrapboxError("this process has been left: attach to it again");
  }
  await output.end();
  exit = expected(exit);
  return {
    ok: exit.exitCode === 0 && exit.reason === "exited",
    exitCode: exit.exitCode,
    reason: exit.reason,
    stdout: output.stdout.toString(),
    stderr: output.stderr.toString(),
    stdoutBytes: output.stdout,
    stderrBytes: output.stderr,
    signal: exit.signal || null,
    message: exit.message || (exit.dropsOutput ? DROPS_OUTPUT : ""),
    truncated: output.truncated || exit.dropsOutput,
    ...accountOf(exit),
  };
}

/** A command in the background. Its output is read, and its callbacks called, all the while. */
export class Process {
  /** For `commands.attach`, also in another client. */
  readonly id: number;
  readonly pid: number;
  /** After `commands.attach`: how much earlier output the sandbox no longer had. */
  readonly droppedBytes: number;

  readonly #call: Call;
  readonly #output: Capture;
  readonly #result: Promise<CommandResult>;
  #isRunning = true;
  #takesInput: boolean;
  #lastWrite: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(call: Call, started: Started, takesInput: boolean, options: OutputOptions) {
    this.id = Number(started.command);
    this.pid = started.pid;
    this.droppedBytes = Number(started.droppedBytes);
    this.#call = call;
    this.#takesInput = takesInput;
    this.#output = new Capture(options);
    this.#result = collect(call, this.#output)
      .then((result) => ({ ...result, truncated: result.truncated || this.droppedBytes > 0 }))
      .finally(() => (this.#isRunning = false));
    this.#result.catch(ignore); // `wait` throws it
  }

  get running(): boolean {
    return this.#isRunning;
  }

  /** What it has printed so far. */
  get stdout(): string {
    return this.#output.stdout.toString();
  }

  get stderr(): string {
    return this.#output.stderr.toString();
  }

  /** Waits for the end. An abort ends only the wait. */
  wait({ signal }: Abortable = {}): Promise<CommandResult> {
    return unlessAborted(this.#result, signal);
  }

  /** Kills the command and all that it started. Its reason is then `cancelled`. */
  kill(): void {
    this.#call.tell({ case: "cancel", value: {} });
  }

  /** Stops following the command, which goes on. */
  async leave(): Promise<void> {
    this.#call.tell({ case: "leave", value: {} });
    await this.#result.catch(ignore);
  }

  /** Signals the command's process group, as a terminal does. */
  sendSignal(signal: NodeJS.Signals | number): void {
    const number = typeof signal === "number" ? signal : constants.signals[signal];
    if (!(Number.isInteger(number) && number > 0 && number <= LAST_SIGNAL)) {
      throw new RangeError(`${signal} is not a signal`);
    }
    this.#call.tell({ case: "signal", value: { number, target: Signal_Target.GROUP } });
  }

  resize(size: TerminalSize): void {
    this.#call.tell({ case: "resize", value: checkedSize(size) });
  }

  /** For a command that was started with `stdin: true` or a `pty`. Waits while the command does not read. */
  async sendStdin(data: Data): Promise<void> {
    if (!this.#takesInput) throw new TypeError("stdin is not open: start the command with stdin: true");
    const bytes = asBuffer(data);
    const write = this.#lastWrite.then(() => this.#call.write(bytes));
    this.#lastWrite = write;
    if (!(await write)) throw new TrapboxError("the command has ended", constants.errno.EPIPE);
  }

  async closeStdin(): Promise<void> {
    if (!this.#takesInput) return;
    this.#takesInput = false;
    await this.#lastWrite;
    this.#call.endInput();
  }
}
