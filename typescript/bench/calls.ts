// Times the package's calls and transfers, each beside what it stands in for. usage: calls.js [SIZE]
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdtemp, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { Pool, Sandbox } from "../src/index.js";
import { parseSize } from "../src/quantities.js";

type Action = () => Promise<unknown>;

const MIB = 1 << 20;
const CALL_REPEATS = 300;
const START_REPEATS = 20;
const TRANSFER_REPEATS = 3;
const spawn = promisify(execFile);

async function milliseconds(action: Action): Promise<number> {
  const began = performance.now();
  await action();
  return performance.now() - began;
}

/** The median of each sampler. They take turns, so that a busy moment costs all alike. */
async function medians(repeats: number, ...samplers: (() => Promise<number>)[]): Promise<number[]> {
  const samples = samplers.map((): number[] => []);
  for (let round = 0; round < repeats; round++) {
    for (const [index, sample] of samplers.entries()) samples[index]?.push(await sample());
  }
  return samples.map((each) => each.sort((one, other) => one - other)[repeats >> 1] ?? NaN);
}

function report(name: string, [ours = NaN, native]: number[], remark = ""): void {
  const beside = native ? `${(ours / native).toFixed(2)} times the ${native.toFixed(2)} ms of ` : "";
  console.log(`${name.padEnd(28)}${ours.toFixed(2).padStart(9)} ms  ${beside}${remark}`.trimEnd());
}

function demand(isSo: boolean, what: string): void {
  if (!isSo) throw new Error(`${what} gave a wrong result`);
}

async function timeCalls(): Promise<void> {
  await using box = await Sandbox.create({ preload: [] });
  const expression = async () => demand((await box.runCode("6 * 7")).text === "42", "runCode");
  report("expression", await medians(CALL_REPEATS, () => milliseconds(expression)));
  const command = async () => demand((await box.commands.run(["/bin/true"])).ok, "a command");
  const spawns = [command, () => spawn("/bin/true")].map((action) => () => milliseconds(action));
  report("command", await medians(CALL_REPEATS, ...spawns), "execFile");
}

async function timeStarts(): Promise<void> {
  report(
    "start and close",
    await medians(START_REPEATS, () => milliseconds(async () => (await Sandbox.create()).close())),
  );
  const detached = await Sandbox.create({ detach: true, lifetime: "10m" });
  const reconnect = (binary?: string) => async () => {
    const began = performance.now();
    await using box = await Sandbox.connect(detached.id, binary ? { launcher: ["env"], binary } : {});
    await box.status();
    return performance.now() - began;
  };
  report("reconnect and status", await medians(CALL_REPEATS, reconnect()));
  report("the same, by a launcher", await medians(CALL_REPEATS, reconnect(process.env.TRAPBOX)));
  await detached.kill();

  await using pool = await Pool.create(2);
  const firstCell = async () => {
    while (pool.warm < 2) await sleep(5);
    const began = performance.now();
    await using box = await pool.take();
    demand((await box.runCode("6 * 7")).text === "42", "runCode");
    return performance.now() - began;
  };
  report("pool: take and first cell", await medians(START_REPEATS, firstCell));
}

async function peakMegabytes(pid: number): Promise<string> {
  const [, kilobytes] = /VmHWM:\s*(\d+)/.exec(await readFile(`/proc/${pid}/status`, "utf8")) ?? [];
  return `${Math.round(Number(kilobytes) / 1024)} MiB`;
}

async function timeTransfers(folder: string, size: number): Promise<void> {
  const [source, copy] = [join(folder, "source"), join(folder, "copy")];
  await writeFile(source, Array<Buffer>(size / MIB).fill(randomBytes(MIB)));
  await using box = await Sandbox.create({ disk: "unlimited" });
  const { pid } = await box.status();
  const toHost = (action: Action) => async () => {
    const taken = await milliseconds(action);
    demand((await stat(copy)).size === size, "a transfer");
    await rm(copy);
    return taken;
  };
  const toGuest = (action: Action) => async () => {
    if (await box.files.exists("big")) await box.files.remove("big");
    const taken = await milliseconds(action);
    demand((await box.files.stat("big")).size === size, "a transfer");
    return taken;
  };
  const transfers = {
    upload: toGuest(() => box.files.upload(source, "big")),
    download: toHost(() => box.files.download("big", copy, { limit: "unlimited" })),
    "write, from a stream": toGuest(() =>
      box.files.write("big", createReadStream(source, { highWaterMark: MIB })),
    ),
    "stream, to a file": toHost(() =>
      pipeline(box.files.stream("big"), createWriteStream(copy, { highWaterMark: MIB })),
    ),
  };
  for (const [name, transfer] of Object.entries(transfers)) {
    const times = await medians(
      TRANSFER_REPEATS,
      transfer,
      toHost(() => spawn("cp", [source, copy])),
    );
    report(
      name,
      times,
      `cp; peak of Node ${await peakMegabytes(process.pid)}, of trapbox ${await peakMegabytes(pid)}`,
    );
  }
}

async function main(): Promise<void> {
  const size = Math.ceil(parseSize(process.argv[2] ?? "1G", "SIZE") / MIB) * MIB;
  const folder = await mkdtemp(join(tmpdir(), "trapbox-bench-"));
  process.env.TRAPBOX_STATE = join(folder, "state");
  try {
    await timeCalls();
    await timeStarts();
    console.log(`transfers of ${size / MIB} MiB:`);
    await timeTransfers(folder, size);
  } finally {
    await rm(folder, { recursive: true, maxRetries: 5 });
  }
}

void main();
