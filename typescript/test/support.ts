// Each test has a private state folder, home and working folder, and leaves no sandbox behind.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Sandbox, type SandboxOptions } from "../src/index.js";

export const PACKAGE = resolve(__dirname, "../..");
export const CHECKOUT = dirname(PACKAGE);
export const BINARY = resolve(process.env.TRAPBOX ?? join(CHECKOUT, "build/trapbox"));
/** For npm, which needs its user's settings and cache. */
export const OUTER_ENVIRONMENT = { ...process.env };

const PATIENCE_MS = 180_000;
const closing: (() => Promise<unknown>)[] = [];

export function closedLater<T extends { close(): Promise<unknown> }>(thing: T): T {
  closing.push(() => thing.close());
  return thing;
}

export async function start(options?: SandboxOptions): Promise<Sandbox> {
  return closedLater(await Sandbox.create(options));
}

export function isolated(name: string, body: () => Promise<void> | void): void {
  test(name, { timeout: PATIENCE_MS }, async (context) => {
    const root = mkdtempSync(join(tmpdir(), "trapbox-ts-"));
    for (const folder of ["home", "work"]) mkdirSync(join(root, folder));
    Object.assign(process.env, {
      TRAPBOX: BINARY,
      TRAPBOX_STATE: join(root, "state"),
      HOME: join(root, "home"),
      PATH: `/usr/bin:/bin:${dirname(process.execPath)}`,
    });
    process.chdir(join(root, "work"));
    context.after(async () => {
      await Promise.all(closing.splice(0).map((close) => close()));
      for (const { id } of await Sandbox.list()) await (await Sandbox.connect(id)).kill();
      process.chdir("/");
      rmSync(root, { recursive: true, maxRetries: 5 });
    });
    await body();
  });
}

export function plant(files: Record<string, string | Buffer>): void {
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, contents);
  }
}

export async function until(isSo: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS / 2; !(await isSo());) {
    await sleep(5);
    if (Date.now() > deadline) throw new Error(`this never became true: ${isSo.toString()}`);
  }
}

export function isRunning(pid: number): boolean {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}
