// What calls give back. All text in these comes from the guest, so it is as trustworthy as the guest is.
import { asBuffer, decodeName, decodeText, parsePairs } from "./bytes.js";
import type * as proto from "./generated/control_pb.js";

export interface Usage {
  wallMs: number;
  cpuMs: number;
  peakMemoryBytes: number;
  outputBytes: number;
}

/** Something that the policy stood in the way of. */
export interface Denial {
  event: string;
  target: string;
  count: number;
  why: string;
  /** The flags that would allow it. May be empty. */
  allowWith: string;
}

/** What commands and cells have in common. */
export interface Outcome {
  ok: boolean;
  /** The first 10 MiB. Callbacks get all. */
  stdout: string;
  stderr: string;
  /** There was more than this holds, or later output is dropped. */
  truncated: boolean;
  denials: Denial[];
  /** The lines about the denials that `trapbox run` would print. */
  hints: string;
  usage: Usage;
}

export interface CommandResult extends Outcome {
  exitCode: number;
  /** `exited`, `signaled`, `cancelled`, or the limit that ended it. */
  reason: string;
  signal: number | null;
  /** Why it could not start, which limit ended it, or that later output is dropped. */
  message: string;
  stdoutBytes: Buffer;
  stderrBytes: Buffer;
}

export interface ExecutionError {
  name: string;
  value: string;
  traceback: string;
}

export interface Execution extends Outcome {
  /** The value of the last expression, if it has one. */
  text: string | null;
  /** All that the cell displayed, and that value. */
  results: Result[];
  /** The PNGs among the results. */
  images: Buffer[];
  error: ExecutionError | null;
  /** `finished`, with or without an error; `crashed`; or the limit that stopped it. */
  reason: string;
  /** The variables of earlier cells are gone. */
  stateLost: boolean;
}

/** Something that a cell has displayed, or its value. A form that it lacks is null. */
export class Result {
  constructor(
    /** Its bytes for each media type. */
    readonly forms: ReadonlyMap<string, Uint8Array>,
    readonly isValue: boolean,
  ) {}

  #bytes(type: string): Buffer | null {
    const form = this.forms.get(type);
    return form ? asBuffer(form) : null;
  }

  #text(type: string): string | null {
    return this.#bytes(type)?.toString() ?? null;
  }

  get text(): string | null {
    return this.#text("text/plain");
  }

  get html(): string | null {
    return this.#text("text/html");
  }

  get markdown(): string | null {
    return this.#text("text/markdown");
  }

  get latex(): string | null {
    return this.#text("text/latex");
  }

  get svg(): string | null {
    return this.#text("image/svg+xml");
  }

  /** Parsed at each use. Throws SyntaxError if the guest has sent something else. */
  get json(): unknown {
    return JSON.parse(this.#text("application/json") ?? "null") as unknown;
  }

  get png(): Buffer | null {
    return this.#bytes("image/png");
  }

  get jpeg(): Buffer | null {
    return this.#bytes("image/jpeg");
  }

  get pdf(): Buffer | null {
    return this.#bytes("application/pdf");
  }

  /** For JSON.stringify: each form as text, or for images and PDF in base64. */
  toJSON(): Record<string, string | boolean | null | undefined> {
    const { isValue, text, html, markdown, latex, svg } = this;
    const [png, jpeg, pdf] = [this.png, this.jpeg, this.pdf].map((form) => form?.toString("base64") ?? null);
    return {
      isValue,
      text,
      html,
      markdown,
      latex,
      svg,
      json: this.#text("application/json"),
      png,
      jpeg,
      pdf,
    };
  }
}

/** What the whole sandbox uses now. */
export interface Status {
  /** The supervisor's, on the machine where it runs. */
  pid: number;
  uptimeMs: number;
  commands: number;
  processes: number;
  cpuMs: number;
  memoryBytes: number;
  diskBytes: number;
  memoryLimit: number | null;
  paused: boolean;
}

export interface SandboxInfo {
  id: string;
  metadata: Record<string, string>;
  /** Null if it was too busy to answer. */
  status: Status | null;
}

/** `hostPort` at `address`, on the machine where the sandbox runs, leads to the guest's `guestPort`. */
export interface PublishedPort {
  address: string;
  hostPort: number;
  guestPort: number;
}

/** @internal */
export function accountOf(end: proto.Exit | proto.Executed): Pick<Outcome, "denials" | "hints" | "usage"> {
  return {
    denials: end.denials.map(({ event, target, count, why, allowWith }) => ({
      event,
      target: decodeName(target),
      count: Number(count),
      why,
      allowWith,
    })),
    hints: end.hints,
    usage: {
      wallMs: Number(end.usage?.wallMs ?? 0),
      cpuMs: Number(end.usage?.cpuMs ?? 0),
      peakMemoryBytes: Number(end.usage?.peakMemoryBytes ?? 0),
      outputBytes: Number(end.usage?.outputBytes ?? 0),
    },
  };
}

/** @internal */
export function executionErrorOf({ name, value, traceback }: proto.CodeError): ExecutionError {
  return { name: decodeText(name), value: decodeText(value), traceback: decodeText(traceback) };
}

/** @internal */
export function statusOf(status: proto.Status): Status {
  return {
    pid: status.pid,
    uptimeMs: Number(status.uptimeMs),
    commands: status.commands,
    processes: status.processes,
    cpuMs: Number(status.cpuMs),
    memoryBytes: Number(status.memoryBytes),
    diskBytes: Number(status.diskBytes),
    memoryLimit: Number(status.memoryLimit) || null,
    paused: status.paused,
  };
}

/** @internal */
export function sandboxInfoOf({ id, metadata, status }: proto.SandboxInfo): SandboxInfo {
  return { id, metadata: parsePairs(metadata), status: status ? statusOf(status) : null };
}
