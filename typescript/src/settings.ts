// Turns the options of a sandbox into the command that serves it and the policy that it gets.
import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { machine } from "node:os";
import { join, resolve } from "node:path";

import { encodeName, encodeNames, type Metadata, metadataPairs } from "./bytes.js";
import type { RequestOf } from "./call.js";
import { StartError } from "./errors.js";
import type { Policy } from "./generated/policy.js";
import { parseTime, type Time, UNLIMITED } from "./quantities.js";
import type { Abortable } from "./waiting.js";

export interface ServerOptions extends Abortable {
  /** What to put before `trapbox serve --stdio`, such as `["ssh", "host"]`. */
  launcher?: readonly string[];
  /** The trapbox program. */
  binary?: string;
}

export interface ConnectOptions extends ServerOptions {
  /** For each command or cell. */
  timeout?: Time;
}

/** The keys of a policy, in camel case. */
export interface PolicyOptions extends Omit<Policy, "timeout" | "workspace" | "metadata"> {
  /** A folder, copy-on-write, or true for the repository around the current folder. */
  workspace?: string | boolean;
  /** For the whole sandbox, counted from its start. */
  lifetime?: Time;
  /** Labels, for `Sandbox.list` to find it by. */
  metadata?: Metadata | readonly string[];
}

export interface SandboxOptions extends PolicyOptions, ConnectOptions {
  /** A policy file, which the other options add to. */
  policy?: string;
  /** The guest's interpreter for Python cells. */
  python?: string;
  /** Python modules to import now, and whenever Python has to be started again. */
  preload?: readonly string[] | null;
  /** The sandbox outlives this process, and `Sandbox.connect` finds it by its id. */
  detach?: boolean;
}

type NetworkKey = "allowNet" | "denyNet" | "addHost" | "netRate" | "publish";
type HttpKey = "secret" | "allowHttp" | "denyHttp";
type LimitKey = "lifetime" | "timeout" | "idleTimeout" | "cpuTime" | "memory" | "disk" | "maxOutput" | "pids";
export type UpdateOptions = Pick<SandboxOptions, NetworkKey | HttpKey | LimitKey | "signal">;

export type ForkOptions = UpdateOptions &
  Pick<SandboxOptions, "detach" | "metadata" | "cpus" | "files" | "stack">;

export interface Server {
  readonly command: readonly string[];
  /** Where relative paths start, even if this process has moved on by the time of a fork. */
  readonly folder: string | undefined;
  readonly isLocal: boolean;
}

export interface Settings {
  readonly server: Server;
  readonly options: SandboxOptions;
  /** The id of a running sandbox, to use in place of a new one. */
  readonly id?: string;
  /** For a fork: whether the options have its whole policy, or the server has that with the snapshot. */
  readonly policyFrom?: "options" | "snapshot";
  /** What has been changed since the start, for a fork to change too. */
  readonly updates?: UpdateOptions;
}

export const PROTOCOL_VERSION = 1;
const DEFAULT_LIMITS = { memory: "512M", disk: "256M", pids: 64, maxOutput: "10M" };
const DEFAULT_SECONDS = 60;
const STRICT_SECONDS = 30;
const ELF_MACHINES: Record<number, string> = { 62: "x86_64", 183: "aarch64" };

/** Or it would fail obscurely, or start under an emulator, which has no seccomp. */
function checkMachine(binary: string): void {
  const header = Buffer.alloc(20);
  const fd = openSync(binary, "r");
  try {
    readSync(fd, header);
  } finally {
    closeSync(fd);
  }
  const wanted = ELF_MACHINES[header.readUInt16LE(18)] ?? "another machine";
  if (wanted !== machine())
    throw new StartError(
      `this package's trapbox program is for ${wanted} Linux, and this machine is ${machine()}: ` +
        "install the package for it, or set TRAPBOX",
    );
}

/** $TRAPBOX, else the one that came with the package, else the one on PATH. */
function findBinary(): string {
  const bundled = join(__dirname, "../../bin/trapbox");
  const named = process.env.TRAPBOX ?? "";
  if (named) return named.includes("/") ? resolve(named) : named;
  if (!existsSync(bundled)) return "trapbox";
  checkMachine(bundled);
  return bundled;
}

function currentFolder(): string | undefined {
  try {
    return process.cwd();
  } catch {
    return undefined;
  }
}

export function listOf(words: readonly string[], name: string): readonly string[] {
  if (!Array.isArray(words)) throw new TypeError(`${name} takes an array of strings`);
  return words as readonly string[];
}

export function serverOf({ launcher = [], binary }: ServerOptions): Server {
  const isLocal = !listOf(launcher, "launcher").length;
  const program = binary ?? (isLocal ? findBinary() : "trapbox");
  return { command: [...launcher, program, "serve", "--stdio"], folder: currentFolder(), isLocal };
}

/** In milliseconds, for a command or a cell that names none. */
export function timeoutOf({ timeout, level }: SandboxOptions): number {
  return parseTime(timeout ?? (level === "strict" ? STRICT_SECONDS : DEFAULT_SECONDS), "timeout");
}

/** JSON would turn these into `{}` or null, and a rule would be lost in silence. */
function plain(key: string, value: unknown): unknown {
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return Object.fromEntries(value);
  if (value === Infinity) return UNLIMITED;
  if (typeof value === "function" || (typeof value === "number" && !Number.isFinite(value))) {
    throw new TypeError(`${key}: a policy cannot hold ${typeof value === "number" ? value : "a function"}`);
  }
  return value;
}

export function withoutUnset<T extends object>(options: T): Partial<T> {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value != null)) as Partial<T>;
}

/** JSON that a YAML parser reads alike: it refuses some characters as they are, and escaped surrogate pairs. */
export function policyText({ lifetime, workspace, metadata, ...others }: PolicyOptions): string {
  const milliseconds = lifetime == null ? undefined : parseTime(lifetime, "lifetime");
  const keys = withoutUnset({
    noWorkspace: workspace == null ? undefined : workspace === false,
    workspace: typeof workspace === "boolean" ? undefined : workspace,
    timeout: milliseconds === Infinity ? UNLIMITED : milliseconds && `${milliseconds}ms`,
    metadata: metadata && !Array.isArray(metadata) ? metadataPairs(metadata as Metadata) : metadata,
    ...withoutUnset(others),
  });
  const dashed = Object.entries(keys).map(([key, value]) => [
    key.replace(/[A-Z]/g, "-$&").toLowerCase(),
    value,
  ]);
  return JSON.stringify(Object.fromEntries(dashed), plain).replace(
    /[\x7f-\uffff]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function helloOf({ server, options, id, policyFrom }: Settings): RequestOf<"hello"> {
  if (id !== undefined) return { version: PROTOCOL_VERSION, connect: id };
  const { launcher, binary, signal, timeout, python, preload, policy, detach, ...keys } = options;
  // A level is a choice of limits, but its time is for one command: it must not end a long-lived sandbox.
  const defaults = { workspace: false, lifetime: UNLIMITED, ...(keys.level ? {} : DEFAULT_LIMITS) };
  return {
    version: PROTOCOL_VERSION,
    defaults: policyFrom === "snapshot" ? "" : policyText(defaults),
    policy: policyText(keys),
    policyFile: encodeName(policy ?? ""),
    ownerPid: server.isLocal && !detach ? process.pid : 0,
    isCopy: policyFrom !== undefined,
    detach,
  };
}

export function updateOf({ timeout, signal, ...keys }: UpdateOptions): RequestOf<"update"> {
  const rules = typeof keys.secret === "string" ? [keys.secret] : [...(keys.secret ?? [])];
  const names = new Set(rules.map((rule) => rule.trim().replace(/@.*/s, "")));
  return {
    policy: policyText(keys),
    secretValues: [...names].flatMap((name) =>
      encodeNames(process.env[name]).map((value) => ({ name, value })),
    ),
  };
}
