import { getSystemErrorMap } from "node:util";

/** The base of the others. A bad argument throws TypeError or RangeError, and an abort the signal's reason. */
export class TrapboxError extends Error {
  /** Where the cause is an errno, its name, such as `ENOENT`. */
  readonly code: string | undefined;

  constructor(message: string, errno?: number) {
    super(message);
    this.name = new.target.name;
    this.code = errno ? getSystemErrorMap().get(-errno)?.[0] : undefined;
  }
}

/** The sandbox or an interpreter could not be started: a bad policy, no binary, a failed launcher. */
export class StartError extends TrapboxError {}

/** No running sandbox has that id. */
export class SandboxNotFound extends TrapboxError {}

/** The call would start a command or change a file, and the sandbox is paused. */
export class SandboxPaused extends TrapboxError {}

/** The sandbox is gone, or this connection to it is. */
export class SandboxEnded extends TrapboxError {
  constructor(
    message: string,
    /** `stopped`, a limit such as `timeout` or `idle`, `kill-on`, or `error`. */
    readonly reason: string,
  ) {
    super(message);
  }
}

/** `apply` or `download` met a conflict or a risky change, and wrote nothing. */
export class ApplyRefused extends TrapboxError {}

/** A file, listing or patch is larger than the caller agreed to hold. */
export class TooLarge extends TrapboxError {}

/** An operation on a file of the sandbox failed. `code` says why, as with node:fs. */
export class FileError extends TrapboxError {
  constructor(
    message: string,
    errno: number,
    readonly path: string,
  ) {
    super(message, errno);
  }
}

export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

/** For callers without types, to whom a misspelt limit would otherwise mean no limit. */
export function refuseUnknown(options: Record<string, never>): void {
  const [name] = Object.keys(options);
  if (name === "0") throw new TypeError("options come in an object, and not as a string or an array");
  if (name !== undefined) throw new TypeError(`there is no option ${JSON.stringify(name)}`);
}
