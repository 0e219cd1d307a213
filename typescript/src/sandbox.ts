import { decodeName, encodeNames, type Metadata, metadataPairs, parsePairs } from "./bytes.js";
import type { RequestBody } from "./call.js";
import { type CodeOptions, type Context, Contexts, runCell, setUpPython } from "./cells.js";
import * as changes from "./changes.js";
import { Commands } from "./commands.js";
import { refuseUnknown, SandboxNotFound, TrapboxError } from "./errors.js";
import { Files } from "./files.js";
import type { Snapshot } from "./generated/control_pb.js";
import * as results from "./results.js";
import { Session, withServer } from "./session.js";
import * as settings from "./settings.js";
import { ignore } from "./transport.js";
import type { Abortable } from "./waiting.js";

export interface ListOptions extends settings.ServerOptions {
  /** Only the sandboxes that have all of these. */
  metadata?: Metadata;
}

/**
 * A sandbox lasts until it is closed, or this process ends. It has no workspace and no network, 512M of memory,
 * 256M of disk and 64 pids, and each command may take 60 seconds and print 10M. Any policy key changes that.
 */
export class Sandbox implements AsyncDisposable {
  readonly commands: Commands;
  readonly files: Files;
  readonly contexts: Contexts;
  readonly #session: Session;

  private constructor(session: Session) {
    if (!(session instanceof Session)) throw new TypeError("use `await Sandbox.create(options)`");
    this.#session = session;
    this.commands = new Commands(session);
    this.files = new Files(session);
    this.contexts = new Contexts(session);
  }

  static async create({ signal, ...options }: settings.SandboxOptions = {}): Promise<Sandbox> {
    return Sandbox.start({ server: settings.serverOf(options), options }, signal);
  }

  /** Joins a running sandbox, beside any other clients. Throws SandboxNotFound if there is none. */
  static async connect(id: string, options: settings.ConnectOptions = {}): Promise<Sandbox> {
    const { launcher, binary, timeout, signal, ...unknown } = options;
    refuseUnknown(unknown);
    if (typeof id !== "string") throw new TypeError(`an id is a string, not ${typeof id}`);
    // The protocol would take the first for a new sandbox, and the second for the id up to there.
    if (!id || id.includes("\0")) throw new SandboxNotFound(`no sandbox has the id ${JSON.stringify(id)}`);
    return Sandbox.start({ server: settings.serverOf(options), options: { timeout }, id }, signal);
  }

  /** The running sandboxes that can be connected to. */
  static async list(options: ListOptions = {}): Promise<results.SandboxInfo[]> {
    const { launcher, binary, metadata = {}, signal, ...unknown } = options;
    refuseUnknown(unknown);
    const value = { metadata: metadataPairs(metadata) };
    return withServer(settings.serverOf(options), async (connection) => {
      const found = await connection.askAll({ case: "listSandboxes", value }, "sandbox", { signal });
      await connection.close();
      return found.map(results.sandboxInfoOf);
    });
  }

  /** @internal */
  static async start(wanted: settings.Settings, signal?: AbortSignal): Promise<Sandbox> {
    const session = await Session.open(wanted, signal);
    try {
      if (wanted.updates) await session.update({ ...wanted.updates, signal });
      await setUpPython(session, signal);
    } catch (error) {
      await session.kill().catch(ignore);
      throw error;
    }
    return new Sandbox(session);
  }

  /** For `Sandbox.connect`. Empty unless the sandbox is detached or kept. */
  get id(): string {
    return this.#session.welcome.name;
  }

  get metadata(): Record<string, string> {
    return parsePairs(this.#session.welcome.metadata);
  }

  get alive(): boolean {
    return this.#session.connection.alive;
  }

  /** @internal Settles when the connection has ended. To wait for it does not keep Node from exiting. */
  get closed(): Promise<void> {
    return this.#session.connection.gone;
  }

  /** Where commands start: /work, or the workspace. */
  get workdir(): string {
    return decodeName(this.#session.welcome.workdir);
  }

  /** The host's ports that lead here, with the number that was picked for each `publish: "0:PORT"`. */
  get published(): results.PublishedPort[] {
    return this.#session.welcome.published.map(({ address, hostPort, guestPort }) => ({
      address,
      hostPort,
      guestPort,
    }));
  }

  /** Ends the sandbox, and unless it has a `keep` name drops its files. A detached or joined one goes on. */
  close(): Promise<void> {
    return this.#session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Ends the sandbox for every client. */
  kill({ signal }: Abortable = {}): Promise<void> {
    return this.#session.kill(signal);
  }

  /** Stops every process where it is. Timeouts and the lifetime go on. */
  pause(options?: Abortable): Promise<void> {
    return this.#do({ case: "pause", value: {} }, options);
  }

  resume(options?: Abortable): Promise<void> {
    return this.#do({ case: "resume", value: {} }, options);
  }

  /**
   * Changes the network's rules, the published ports, the secrets or the limits. An array replaces that list,
   * and what is not named stays. Throws RangeError, having changed nothing, if any of it cannot be had.
   */
  update(options: settings.UpdateOptions): Promise<void> {
    return this.#session.update(options);
  }

  async status({ signal }: Abortable = {}): Promise<results.Status> {
    return results.statusOf(
      await this.#session.connection.ask({ case: "status", value: {} }, "status", { signal }),
    );
  }

  /** Runs code as a notebook runs a cell. Its errors are in the result. An abort interrupts it. */
  runCode(code: string, options: CodeOptions = {}): Promise<results.Execution> {
    return runCell(this.#session, code, options);
  }

  /** Ends the interpreter of a language or a context, with its variables, modules and children. */
  resetCode(context: Context | string = "python", options?: Abortable): Promise<void> {
    return this.contexts.reset(context, options);
  }

  /** Saves the files, and gives the tag. Processes and variables are not saved. */
  async snapshot(tag?: string, { signal }: Abortable = {}): Promise<string> {
    return (await this.#snapshot(tag === undefined ? "" : changes.checkedTag(tag), signal)).tag;
  }

  /** Puts the files back as they were. Processes go on, and cells keep their variables. */
  async restore(tag: string, options?: Abortable): Promise<void> {
    await this.#do({ case: "restore", value: { tag: changes.checkedTag(tag) } }, options);
  }

  /** The tags, oldest first. */
  async snapshots({ signal }: Abortable = {}): Promise<string[]> {
    return (await this.#snapshots(signal)).map(({ tag }) => tag);
  }

  async removeSnapshot(tag: string, options?: Abortable): Promise<void> {
    await this.#do({ case: "removeSnapshot", value: { tag: changes.checkedTag(tag) } }, options);
  }

  /** Starts another sandbox with a copy of the files, as they are now or at the tag. Options change its policy. */
  async fork(tag?: string, { signal, ...changed }: settings.ForkOptions = {}): Promise<Sandbox> {
    if (tag !== undefined) {
      changes.checkedTag(tag);
      const found = (await this.#snapshots(signal)).find((each) => each.tag === tag);
      if (!found) throw new TrapboxError(`there is no snapshot ${JSON.stringify(tag)}`);
      return Sandbox.start(this.#session.settingsOfFork(found.source, changed), signal);
    }
    const snapshot = await this.#snapshot("", undefined);
    try {
      return await Sandbox.start(this.#session.settingsOfFork(snapshot.source, changed), signal);
    } finally {
      await this.removeSnapshot(snapshot.tag).catch(ignore); // the sandbox may have ended meanwhile
    }
  }

  /** The changes to the workspace and to `cow` mounts. */
  diff(options: changes.DiffOptions = {}): Promise<changes.Changes> {
    return changes.diff(this.#session.connection, options);
  }

  /** The same changes, binary files included, for `git apply`. */
  patch(options: changes.PatchOptions = {}): Promise<changes.Patch> {
    return changes.patch(this.#session.connection, options);
  }

  /** Writes them to the host. Throws ApplyRefused, having changed nothing, at a conflict or a risky change. */
  apply(options: changes.ApplyOptions = {}): Promise<changes.Applied> {
    return changes.apply(this.#session.connection, options);
  }

  /** Drops the changes at or below the paths, which then show the host's files again. */
  async revert(paths: changes.Paths, options?: Abortable): Promise<void> {
    const value = { paths: encodeNames(paths) };
    if (!value.paths.length) throw new TypeError('revert needs a path; "." is the whole workspace');
    await this.#do({ case: "revert", value }, options);
  }

  async #do(request: RequestBody, { signal }: Abortable = {}): Promise<void> {
    await this.#session.connection.ask(request, "done", { signal });
  }

  #snapshot(tag: string, signal: AbortSignal | undefined): Promise<Snapshot> {
    return this.#session.connection.ask({ case: "snapshot", value: { tag } }, "snapshot", { signal });
  }

  async #snapshots(signal: AbortSignal | undefined): Promise<Snapshot[]> {
    const pages = await this.#session.connection.askAll({ case: "listSnapshots", value: {} }, "snapshots", {
      signal,
    });
    return pages.flatMap((page) => page.snapshots);
  }
}
