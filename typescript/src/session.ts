// What the parts of one sandbox share: its connection, and what was asked for and answered at the start.
import { basename, dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";

import { decodeName } from "./bytes.js";
import { Connection } from "./connection.js";
import { SandboxEnded, SandboxNotFound, StartError, TrapboxError } from "./errors.js";
import type { Welcome } from "./generated/control_pb.js";
import { parseTime, type Time } from "./quantities.js";
import * as settings from "./settings.js";
import { connectSocket, ignore, spawnServer } from "./transport.js";
import { unlessAborted } from "./waiting.js";

type Greeted = [Connection, Welcome];

const LIMIT_KEYS = "timeout lifetime idleTimeout cpuTime memory disk maxOutput pids cpus files stack";
const FORK_KEYS = new Set(["detach", "metadata", ...LIMIT_KEYS.split(" ")]);
const UNDO_PATIENCE_MS = 1000;
const PLAIN_ID = /^\w[\w.-]*$/;

/** The last socket that a server here has named. Those of other sandboxes are beside it, and need no server. */
let known: { surroundings: string; socket: string } | undefined;

/** All that decides which state directory a server would use. */
function surroundingsOf(server: settings.Server): string {
  const { TRAPBOX_STATE, XDG_STATE_HOME, HOME } = process.env;
  return JSON.stringify([server, TRAPBOX_STATE, XDG_STATE_HOME, HOME, process.geteuid?.()]);
}

/** Gives the first thing that is asked of a new server, and ends the server if that fails. */
export async function withServer<T>(
  server: settings.Server,
  ask: (to: Connection) => Promise<T>,
): Promise<T> {
  const connection = new Connection(await spawnServer(server.command, server.folder));
  try {
    return await ask(connection);
  } catch (error) {
    connection.destroy("the start was given up");
    if (error instanceof SandboxEnded) {
      throw new StartError(`${basename(server.command[0] ?? "")} failed: ${error.message}`);
    }
    throw error;
  }
}

async function greetServer(wanted: settings.Settings, signal: AbortSignal | undefined): Promise<Greeted> {
  const value = settings.helloOf(wanted);
  return withServer(wanted.server, async (connection) => {
    try {
      const welcome = await connection.ask({ case: "hello", value }, "welcome", { signal });
      if (wanted.server.isLocal && welcome.socket.length) {
        known = { surroundings: surroundingsOf(wanted.server), socket: decodeName(welcome.socket) };
      }
      return [connection, welcome];
    } catch (error) {
      if (!(error instanceof TrapboxError) || error instanceof SandboxEnded) throw error;
      const isUnknown = wanted.id !== undefined && error.code === "ENOENT";
      throw isUnknown ? new SandboxNotFound(error.message) : new StartError(error.message);
    }
  });
}

/** Undefined if that fails in any way. A server then tries, and can say what is wrong. */
async function greetSocket(
  server: settings.Server,
  id: string,
  signal?: AbortSignal,
): Promise<Greeted | undefined> {
  if (known?.surroundings !== surroundingsOf(server) || !PLAIN_ID.test(id)) return undefined;
  const transport = connectSocket(join(dirname(known.socket), "..", id, basename(known.socket)));
  if (!transport) return undefined;
  const connection = new Connection(transport);
  const value = { version: settings.PROTOCOL_VERSION };
  try {
    return [connection, await connection.ask({ case: "hello", value }, "welcome", { signal })];
  } catch {
    connection.destroy("the start was given up");
    signal?.throwIfAborted();
    return undefined;
  }
}

async function greet(wanted: settings.Settings, signal: AbortSignal | undefined): Promise<Greeted> {
  if (wanted.id !== undefined) {
    return (await greetSocket(wanted.server, wanted.id, signal)) ?? greetServer(wanted, signal);
  }
  const relayed = await greetServer(wanted, signal);
  // For a detached sandbox the server only passes bytes on, which costs a process and time.
  const direct = wanted.options.detach && (await greetSocket(wanted.server, relayed[1].name));
  if (!direct) return relayed;
  await relayed[0].close();
  return [direct[0], relayed[1]];
}

export class Session {
  private constructor(
    readonly connection: Connection,
    readonly welcome: Welcome,
    public settings: settings.Settings,
  ) {
    connection.inputWindow = welcome.inputWindow;
  }

  static async open(wanted: settings.Settings, signal: AbortSignal | undefined): Promise<Session> {
    signal?.throwIfAborted();
    settings.timeoutOf(wanted.options);
    if (signal && wanted.options.detach) return Session.#openDetached(wanted, signal);
    const session = new Session(...(await greet(wanted, signal)), wanted);
    for (const notice of session.welcome.notices) process.emitWarning(notice, "TrapboxWarning");
    return session;
  }

  /** To cut its start short would leave a sandbox whose id nobody has. So it starts, and is then killed. */
  static async #openDetached(wanted: settings.Settings, signal: AbortSignal): Promise<Session> {
    const opening = Session.open(wanted, undefined);
    try {
      return await unlessAborted(opening, signal);
    } catch (error) {
      const killed = opening.then((session) => session.kill()).catch(ignore);
      await Promise.race([killed, setTimeout(UNDO_PATIENCE_MS, undefined, { ref: false })]);
      throw error;
    }
  }

  /** Whether the sandbox goes on without this connection. */
  get isShared(): boolean {
    return this.settings.id !== undefined || Boolean(this.settings.options.detach);
  }

  /** In milliseconds, or Infinity. */
  timeout(given: Time | undefined): number {
    return given === undefined ? settings.timeoutOf(this.settings.options) : parseTime(given, "timeout");
  }

  async update(options: settings.UpdateOptions): Promise<void> {
    // Only one sandbox can have a port, so a fork does not get it.
    const {
      timeout = this.settings.options.timeout,
      signal,
      publish,
      ...changes
    } = settings.withoutUnset(options);
    this.timeout(timeout);
    const value = settings.updateOf(options);
    try {
      const { published, maxOutput } = await this.connection.ask({ case: "update", value }, "updated", {
        signal,
      });
      Object.assign(this.welcome, { published, maxOutput });
    } catch (error) {
      throw error instanceof StartError ? new RangeError(error.message) : error;
    }
    const before = this.settings;
    this.settings = {
      ...before,
      options: { ...before.options, timeout },
      updates: { ...before.updates, ...changes },
    };
  }

  settingsOfFork(source: string, changed: settings.ForkOptions): settings.Settings {
    const { server, options, updates, policyFrom } = this.settings;
    // The server has the policy of a shared one, with what other clients have changed. With `rm` the copy has an
    // id, and so the server has its policy in turn.
    const isStored = this.isShared || policyFrom === "snapshot";
    const { python, preload } = options;
    const inherited = isStored
      ? { timeout: this.timeout(undefined) / 1000, python, preload, rm: true }
      : options;
    const wanted = { ...(isStored ? {} : updates), ...settings.withoutUnset(changed) };
    // In a policy a list would add to the one that is there. In an update it replaces that.
    const later = Object.entries(wanted).filter(([key]) => !FORK_KEYS.has(key));
    const atOnce = Object.entries(wanted).filter(([key]) => FORK_KEYS.has(key));
    // The image's tag may have moved since this one started.
    const image = decodeName(this.welcome.image) || undefined;
    return {
      server,
      options: { ...inherited, metadata: [], image, ...Object.fromEntries(atOnce), from: source },
      policyFrom: isStored ? "snapshot" : "options",
      updates: later.length ? Object.fromEntries(later) : undefined,
    };
  }

  close(): Promise<void> {
    if (!this.isShared) return this.connection.close();
    return this.connection.close("this connection to the sandbox is closed", "disconnected");
  }

  async kill(signal?: AbortSignal): Promise<void> {
    try {
      if (this.connection.alive) {
        await this.connection.ask({ case: "stop", value: {} }, "done", { signal });
      } else if (this.isShared) {
        const again = await Session.open(
          { server: this.settings.server, options: {}, id: this.welcome.name },
          signal,
        );
        // Another sandbox may have taken the name since.
        await (again.welcome.run === this.welcome.run ? again.kill(signal) : again.close());
      }
    } catch (error) {
      if (!(error instanceof SandboxEnded || error instanceof SandboxNotFound)) throw error;
    }
    await this.connection.close();
  }
}
