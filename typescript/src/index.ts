/**
 * Run untrusted commands and code in trapbox sandboxes.
 *
 *     const box = await Sandbox.create({ memory: "512M" });
 *     console.log((await box.commands.run("uname")).stdout, (await box.runCode("6 * 7")).text);
 *     await box.close();
 */
export type { Data, Metadata, Variables } from "./bytes.js";
export type { CodeOptions, Context, ContextOptions, Contexts, Language } from "./cells.js";
export type {
  Applied,
  ApplyOptions,
  Change,
  Changes,
  DiffOptions,
  NotListed,
  Patch,
  PatchOptions,
} from "./changes.js";
export type { Command, CommandInfo, Commands, RunOptions } from "./commands.js";
export type { DownloadOptions } from "./copies.js";
export {
  ApplyRefused,
  FileError,
  SandboxEnded,
  SandboxNotFound,
  SandboxPaused,
  StartError,
  TooLarge,
  TrapboxError,
} from "./errors.js";
export type { FileInfo, Files, ReadOptions, TreeOptions, WriteOptions } from "./files.js";
export { Pool, type PoolOptions } from "./pool.js";
export type { Process, TerminalSize } from "./process.js";
export type { Size, Time } from "./quantities.js";
export type {
  CommandResult,
  Denial,
  Execution,
  ExecutionError,
  PublishedPort,
  Result,
  SandboxInfo,
  Status,
  Usage,
} from "./results.js";
export { type ListOptions, Sandbox } from "./sandbox.js";
export type { ConnectOptions, ForkOptions, SandboxOptions, UpdateOptions } from "./settings.js";
export type { OutputOptions, Source } from "./streams.js";
export type { Abortable } from "./waiting.js";
export type { FileEvent, Watcher } from "./watcher.js";
