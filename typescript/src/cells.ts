// Cells of code, and the contexts that hold their variables. The server runs them; this only asks.
import { asBuffer, ByteJoiner, decodeName, encodeName, encodeVariables, type Variables } from "./bytes.js";
import { expected, OUTPUT_WINDOW } from "./call.js";
import { refuseUnknown, TrapboxError } from "./errors.js";
import type * as proto from "./generated/control_pb.js";
import { limitField, type Time } from "./quantities.js";
import { accountOf, type Execution, executionErrorOf, Result } from "./results.js";
import type { Session } from "./session.js";
import { listOf } from "./settings.js";
import { Capture, type OutputOptions } from "./streams.js";
import type { Abortable } from "./waiting.js";

export const LANGUAGES = ["python", "javascript", "bash"] as const;
export type Language = (typeof LANGUAGES)[number];

/** An interpreter with variables of its own. Every client of the sandbox can use it by its name. */
export interface Context {
  name: string;
  language: Language;
  workdir: string;
}

export interface ContextOptions extends Abortable {
  name?: string;
  language?: Language;
  /** By default python3, node or bash. */
  program?: string;
  workdir?: string;
  env?: Variables;
  /** Python modules to import at each start. */
  preload?: readonly string[];
}

export interface CodeOptions extends OutputOptions, Abortable {
  language?: Language;
  /** One from `contexts.create()`, or its name. By default the language's own. */
  context?: Context | string;
  timeout?: Time;
  /** Gets each result as it is displayed. */
  onResult?: (result: Result) => unknown;
}

const FIRST_CODE_BYTES = 512 << 10;
const MAX_DISPLAY_BYTES = 68 << 20;

function contextOf({ name, language, workdir }: proto.Context): Context {
  return { name, language: language as Language, workdir: decodeName(workdir) };
}

function nameOf(context: Context | string): string {
  const name: unknown = typeof context === "string" ? context : context.name;
  if (typeof name !== "string") throw new TypeError("expected a context or its name");
  return name;
}

/** Joins the parts of a cell's results. */
class Results {
  readonly whole: Result[] = [];
  readonly #forms = new Map<string, ByteJoiner>();
  #size = 0;

  /** Gives the result that this part ends, if it does. */
  add({ begins, ends, isValue, type, data }: proto.Display): Result | undefined {
    if ((this.#size += data.length) > MAX_DISPLAY_BYTES) {
      throw new TrapboxError("the server sent more results than a cell can have");
    }
    if (begins) this.#forms.clear();
    this.#forms.set(type, (this.#forms.get(type) ?? new ByteJoiner()).add(data));
    if (!ends) return undefined;
    this.whole.push(new Result(new Map([...this.#forms].map(([name, form]) => [name, form.bytes])), isValue));
    return this.whole.at(-1);
  }
}

function executionOf(verdict: proto.Executed, results: Result[], output: Capture): Execution {
  return {
    ok: !verdict.error,
    text: results.find((result) => result.isValue)?.text ?? null,
    stdout: output.stdout.toString(),
    stderr: output.stderr.toString(),
    error: verdict.error ? executionErrorOf(verdict.error) : null,
    results,
    images: results.flatMap((result) => result.png ?? []),
    reason: verdict.reason,
    stateLost: verdict.stateLost,
    truncated: verdict.truncated || output.truncated,
    ...accountOf(verdict),
  };
}

/** @internal */
export async function runCell(session: Session, code: string, options: CodeOptions): Promise<Execution> {
  const { language, context, timeout, signal, onStdout, onStderr, onResult, ...unknown } = options;
  refuseUnknown(unknown);
  if (typeof code !== "string") throw new TypeError(`the code must be a string, not ${typeof code}`);
  const bytes = asBuffer(code);
  const more = bytes.subarray(FIRST_CODE_BYTES);
  const value = {
    code: bytes.subarray(0, FIRST_CODE_BYTES),
    moreBytes: BigInt(more.length),
    context: nameOf(context ?? ""),
    language,
    timeoutMs: limitField(session.timeout(timeout)),
    window: OUTPUT_WINDOW,
  };
  const call = await session.connection.open({ case: "runCode", value }, { signal });
  await call.write(more);
  const output = new Capture(options);
  const results = new Results();
  let verdict: proto.Executed | undefined;
  for await (const response of call) {
    if (response.case === "output") await output.add(response.value);
    else if (response.case === "executed") verdict = response.value;
    const result = response.case === "display" && results.add(response.value);
    if (result) await onResult?.(result);
  }
  await output.end();
  return executionOf(expected(verdict), results.whole, output);
}

/** @internal */
export async function setUpPython({ connection, settings }: Session, signal?: AbortSignal): Promise<void> {
  const { python, preload } = settings.options;
  if (!python && !preload) return;
  const value = {
    name: "python",
    program: encodeName(python ?? ""),
    preload: [...listOf(preload ?? [], "preload")],
    startsNow: Boolean(preload),
  };
  await connection.ask({ case: "openContext", value }, "context", { signal });
}

/** `box.contexts`. Each language has a context of its own name, which its first cell makes. */
export class Contexts {
  readonly #session: Session;

  /** @internal */
  constructor(session: Session) {
    this.#session = session;
  }

  /** Starts another interpreter. */
  async create(options: ContextOptions = {}): Promise<Context> {
    const { name, language, program = "", workdir = "", env, preload = [], signal, ...unknown } = options;
    refuseUnknown(unknown);
    const value = {
      name,
      language,
      program: encodeName(program),
      workdir: encodeName(workdir),
      environment: encodeVariables(env),
      preload: [...listOf(preload, "preload")],
      startsNow: true,
    };
    return contextOf(
      await this.#session.connection.ask({ case: "openContext", value }, "context", { signal }),
    );
  }

  /** Oldest first. */
  async list({ signal }: Abortable = {}): Promise<Context[]> {
    const found = await this.#session.connection.ask({ case: "listContexts", value: {} }, "contexts", {
      signal,
    });
    return found.contexts.map(contextOf);
  }

  /** Ends its interpreter, with its variables, its children and any cell that it is running. */
  async reset(context: Context | string, { signal }: Abortable = {}): Promise<void> {
    const value = { name: nameOf(context) };
    await this.#session.connection.ask({ case: "resetContext", value }, "done", { signal });
  }

  async remove(context: Context | string, { signal }: Abortable = {}): Promise<void> {
    const value = { name: nameOf(context) };
    await this.#session.connection.ask({ case: "removeContext", value }, "done", { signal });
  }
}
