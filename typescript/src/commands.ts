// `box.commands`: programs in the sandbox, in the foreground or the background.
import { decodeName, encodeName, encodeVariables, type Variables } from "./bytes.js";
import { type Call, expected, OUTPUT_WINDOW, type RequestOf } from "./call.js";
import { refuseUnknown } from "./errors.js";
import type { Started } from "./generated/control_pb.js";
import { checkedSize, collect, Process, type TerminalSize } from "./process.js";
import { limitField, parseSize, parseTime, type Size, type Time, UNLIMITED } from "./quantities.js";
import type { CommandResult } from "./results.js";
import type { Session } from "./session.js";
import { listOf } from "./settings.js";
import { Capture, chunksOf, feed, type OutputOptions, type Source } from "./streams.js";
import type { Abortable } from "./waiting.js";

/** A string is run by `sh -c`, and an array as it is. */
export type Command = string | readonly string[];

export interface RunOptions extends OutputOptions, Abortable {
  /** Give a `Process` at once, and not the result. */
  background?: boolean;
  /** By default the sandbox's, and in the background none. */
  timeout?: Time;
  /** In the background, true keeps it open for `sendStdin`. */
  stdin?: Source | boolean;
  cwd?: string;
  env?: Variables;
  maxOutput?: Size;
  /** For the command and all that it starts. */
  cpuTime?: Time;
  memory?: Size;
  /** USER[:GROUP], as numbers or as names in the sandbox. */
  user?: string | number;
  /** One terminal for all three streams. All output is then stdout. */
  pty?: boolean | TerminalSize;
  /** When its first process ends, kill all the others. */
  leavesNothing?: boolean;
}

export interface CommandInfo {
  id: number;
  pid: number;
  arguments: string[];
  running: boolean;
  /** It can be attached to. */
  background: boolean;
  /** If it is not running, those that it has left. */
  processes: number;
}

const NO_OUTPUT_LIMIT = 2n ** 64n - 1n;
const USUAL_TERMINAL = { rows: 24, columns: 80 };

/** An empty one, or one that is cut at a NUL, would stand for the sandbox's own. */
function userField(user: string | number): string {
  if (/^$|^:|\0/.test(String(user)))
    throw new RangeError("user: expected USER or USER:GROUP, as names or numbers");
  return String(user);
}

function execOf(command: Command, timeout: number, options: RunOptions): RequestOf<"exec"> {
  const { background, timeout: given, stdin, cwd, env, maxOutput, cpuTime, memory, ...others } = options;
  const { user, pty, leavesNothing, onStdout, onStderr, signal, ...unknown } = others;
  refuseUnknown(unknown);
  const words = typeof command === "string" ? ["/bin/sh", "-c", command] : listOf(command, "a command");
  if (!words.length) throw new TypeError("the command is empty");
  return {
    arguments: words.map((word) => encodeName(word, "an argument")),
    environment: encodeVariables(env),
    workdir: encodeName(cwd ?? ""),
    timeoutMs: limitField(timeout),
    window: OUTPUT_WINDOW,
    maxOutput:
      maxOutput === undefined ? 0n : limitField(parseSize(maxOutput, "maxOutput")) || NO_OUTPUT_LIMIT,
    cpuTimeMs: limitField(parseTime(cpuTime ?? UNLIMITED, "cpuTime")),
    memoryBytes: limitField(parseSize(memory ?? UNLIMITED, "memory")),
    user: user === undefined ? "" : userField(user),
    terminal: pty ? checkedSize(pty === true ? USUAL_TERMINAL : pty) : undefined,
    background,
    leavesNothing,
  };
}

function idField(id: number): bigint {
  if (!Number.isSafeInteger(id) || id < 1) throw new RangeError(`${id} is not the id of a command`);
  return BigInt(id);
}

async function startOf(call: Call): Promise<Started> {
  const first = await call.next();
  return expected(first?.case === "started" ? first.value : undefined);
}

export class Commands {
  readonly #session: Session;

  /** @internal */
  constructor(session: Session) {
    this.#session = session;
  }

  /** A failure or a timeout is only a result. An abort kills the command. */
  run(command: Command, options: RunOptions & { background: true }): Promise<Process>;
  run(command: Command, options?: RunOptions & { background?: false }): Promise<CommandResult>;
  run(command: Command, options: RunOptions): Promise<CommandResult | Process>;
  async run(command: Command, options: RunOptions = {}): Promise<CommandResult | Process> {
    const { background, pty, signal } = options;
    const given = options.stdin ?? Boolean(background && pty);
    const stdin = pty && given === false ? "" : given; // a terminal has no end of input but a typed one
    if (stdin === true && !background) throw new TypeError("stdin: true needs background: true");
    const chunks = typeof stdin === "boolean" ? undefined : chunksOf(stdin);
    const timeout = this.#session.timeout(options.timeout ?? (background ? UNLIMITED : undefined));
    const value = { ...execOf(command, timeout, options), stdin: stdin !== false };
    // Other clients may count on it, so a fault of this one's callback does not end it.
    const onBreak = background && this.#session.isShared ? "leave" : "cancel";
    const call = await this.#session.connection.open({ case: "exec", value }, { signal, onBreak });
    if (chunks) void feed(call, chunks);
    if (!background) return collect(call, new Capture(options));
    return new Process(call, await startOf(call), stdin === true, options);
  }

  /** Follows a background command, starting with the last 256 KiB of its output. An abort only leaves it. */
  async attach(id: number, options: OutputOptions & Abortable = {}): Promise<Process> {
    const value = { command: idField(id), window: OUTPUT_WINDOW };
    const how = { signal: options.signal, onAbort: "leave", onBreak: "leave" } as const;
    const call = await this.#session.connection.open({ case: "attach", value }, how);
    const started = await startOf(call);
    return new Process(call, started, started.takesInput, options);
  }

  /** Those that have a process or can be attached to, oldest first. */
  async list({ signal }: Abortable = {}): Promise<CommandInfo[]> {
    const all = await this.#session.connection.askAll({ case: "listCommands", value: {} }, "command", {
      signal,
    });
    return all.map(({ command, pid, arguments: words, running, background, processes }) => ({
      id: Number(command),
      pid,
      arguments: words.map(decodeName),
      running,
      background,
      processes,
    }));
  }

  /** Kills a command, or what it has left. Gives the count of processes. */
  async kill(id: number, { signal }: Abortable = {}): Promise<number> {
    return this.#kill({ command: idField(id) }, signal);
  }

  /** Kills what commands that have ended have left, and with `running` all the others too. */
  killLeftovers({ running, signal }: { running?: boolean } & Abortable = {}): Promise<number> {
    return this.#kill({ running }, signal);
  }

  async #kill(value: RequestOf<"kill">, signal: AbortSignal | undefined): Promise<number> {
    return (await this.#session.connection.ask({ case: "kill", value }, "killed", { signal })).processes;
  }
}
