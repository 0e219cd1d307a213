// The life of a sandbox and of a pool, and what is done with bad input.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { Pool, Sandbox } from "../src/index.js";
import { BINARY, closedLater, isolated, isRunning, PACKAGE, plant, start, until } from "./support.js";

/** Runs the body in a program of its own, and gives what that prints. */
function inOwnProcess(body: string): string {
  const script = `const { Sandbox } = require(${JSON.stringify(PACKAGE)}); (async () => { ${body} })()`;
  const done = spawnSync(process.execPath, ["-e", script], { encoding: "utf8", timeout: 60_000 });
  assert.deepEqual([done.stderr, done.error], ["", undefined]);
  return done.stdout.trim();
}

for (const [ending, statement] of Object.entries({
  "runs out of work": "",
  "is killed": "process.kill(process.pid, 9)",
})) {
  isolated(`a sandbox ends when its owner ${ending}, unless it is detached`, async () => {
    const printed = inOwnProcess(`
      const [owned, detached] = [await Sandbox.create(), await Sandbox.create({ detach: true, lifetime: "10m" })];
      await detached.files.write("note", "kept");
      console.log((await owned.status()).pid + " " + detached.id);
      ${statement}`);
    const [pid = "", id = ""] = printed.split(" ");
    assert.match(pid, /^\d+$/);
    await until(() => !isRunning(Number(pid)));
    assert.equal(await closedLater(await Sandbox.connect(id)).files.read("note"), "kept");
    assert.equal(execFileSync(BINARY, ["exec", id, "--", "cat", "note"]).toString(), "kept");
  });
}

isolated("the end of a sandbox reaches every call, with its reason", async () => {
  const box = await start({ killOn: "exec:touch" });
  const job = await box.commands.run("sleep 600", { background: true });
  await box.commands.run("touch a");
  assert.equal((await job.wait()).reason, "kill-on");
  await assert.rejects(box.files.list(), { name: "SandboxEnded", reason: "kill-on" });

  const killed = await start();
  const waiting = killed.commands.run("sleep 600");
  process.kill((await killed.status()).pid, "SIGKILL");
  await assert.rejects(waiting, { name: "SandboxEnded", reason: "error" });
});

isolated("an aborted start leaves no detached sandbox", async () => {
  const controller = new AbortController();
  // The launcher holds back the Welcome, so the abort comes while the sandbox runs and its id is unknown.
  const launcher = ["sh", "-c", '"$@" | { until [ -e go ]; do sleep 0.01; done; cat; }', "sh"];
  const starting = Sandbox.create({
    detach: true,
    lifetime: "10m",
    launcher,
    binary: BINARY,
    signal: controller.signal,
  });
  await until(async () => (await Sandbox.list()).length === 1);
  controller.abort();
  plant({ go: "" });
  await assert.rejects(starting, { name: "AbortError" });
  await until(async () => (await Sandbox.list()).length === 0);
});

isolated("an id finds no sandbox of another state directory", async () => {
  const { id } = await start({ detach: true, lifetime: "10m" });
  const state = process.env.TRAPBOX_STATE;
  for (const bad of ["", `${id}\0`, `../sandboxes/${id}`]) await assert.rejects(Sandbox.connect(bad));
  process.env.TRAPBOX_STATE = join(process.cwd(), "long".repeat(30));
  await assert.rejects(Sandbox.connect(id), { name: "SandboxNotFound" });
  const far = await start({ detach: true, lifetime: "10m" });
  await (await Sandbox.connect(far.id)).kill();
  process.env.TRAPBOX_STATE = state;
});

isolated("a launcher that fails or chatters is named", async () => {
  await assert.rejects(
    start({ launcher: ["sh", "-c", "echo no route >&2"] }),
    /StartError: sh failed: no route/,
  );
  await assert.rejects(
    start({ launcher: ["sh", "-c", "echo Welcome; exec cat"] }),
    /does the launcher print/,
  );
});

isolated("bad arguments are refused, and the sandbox goes on", async () => {
  const box = await start();
  const untyped = (value: unknown) => value as never;
  const calls: [() => Promise<unknown>, RegExp][] = [
    [() => box.commands.run([]), /TypeError: the command is empty/],
    [() => box.commands.run("a\0b"), /TypeError: an argument cannot hold a NUL/],
    [() => box.commands.run("x".repeat(2 << 20)), /RangeError: the request has/],
    [() => box.commands.run("true", { timeout: 0 }), /RangeError: timeout/],
    [() => box.commands.run("true", { memory: "lots" }), /RangeError: memory/],
    [() => box.commands.run("true", { env: { "A=B": "" } }), /cannot name a variable/],
    [() => box.commands.run("true", untyped({ timeoutMs: 5 })), /no option "timeoutMs"/],
    [() => box.commands.run("true", { stdin: true }), /needs background/],
    [() => box.runCode(untyped(42)), /must be a string/],
    [() => box.runCode("1", { language: untyped("cobol") }), /cobol/],
    [() => box.files.write("a", untyped(42)), /expected a string, bytes/],
    [() => box.files.write("a", untyped([42])), /expected a string or bytes/],
    [() => box.update({ memory: "lots" }), /RangeError.*lots/],
    [() => box.apply(untyped("src")), /options come in an object/],
    [() => box.files.write("a", "", untyped({ flag: "a" })), /no option "flag"/],
    [() => box.files.write("a", "", untyped({ mode: "755" })), /mode must be a number/],
    [() => box.files.read("a", untyped({ format: "bytes" })), /no option "format"/],
    [() => Sandbox.create(untyped({ detach: "false" })), /detach must be a boolean/],
    [() => box.fork("nothing"), /there is no snapshot/],
    [() => Sandbox.create({ memory: NaN }), /cannot hold NaN/],
    [() => Sandbox.list({ metadata: { user: untyped(undefined) } }), /user must be a string or a number/],
    [() => Pool.create(0), /RangeError/],
  ];
  for (const [call, error] of calls) await assert.rejects(call, error);
  assert.deepEqual(await box.files.list(), []);
});

isolated("a name that is not UTF-8 still finds its file", async () => {
  const box = await start();
  await box.commands.run(String.raw`echo found >"$(printf 'é\377')"`);
  const [{ name } = { name: "" }] = await box.files.list();
  assert.equal(name, "é\udcff");
  assert.equal(await box.files.read(name), "found\n");
});

isolated("a patch is exact, and an empty choice of paths applies nothing", async () => {
  plant({ "project/a.txt": "old\n" });
  const box = await start({ workspace: "project" });
  const latin1 = Buffer.from("caf\xe9\n", "latin1");
  await box.files.write("a.txt", latin1);
  assert.equal((await box.apply({ paths: [] })).count, 0);
  await assert.rejects(box.patch({ limit: 10 }), { name: "TooLarge" });
  execFileSync("git", ["apply"], { cwd: "project", input: (await box.patch()).bytes });
  assert.deepEqual(readFileSync("project/a.txt"), latin1);
});

isolated("a pool lends each sandbox once, with its modules imported", async () => {
  const pool = closedLater(await Pool.create(2, { preload: ["math"] }));
  await until(() => pool.warm === 2);
  await pool.use((box) => box.runCode("secret = 1"));
  const results = await Promise.all(
    ["secret", "math.factorial(5)", "secret"].map((code) => pool.runCode(code)),
  );
  assert.deepEqual(
    results.map(({ text, error }) => text ?? error?.name),
    ["NameError", "120", "NameError"],
  );
  await assert.rejects(Pool.create(1, { preload: ["no_such_module"] }), /StartError.*no_such_module/s);
});

isolated("a pool keeps to its budget, and its close ends all", async () => {
  const limits = { preload: null, memory: "100M" };
  await assert.rejects(Pool.create(1, { ...limits, memoryBudget: "99M" }), /memoryBudget/);
  const pool = closedLater(await Pool.create(4, { ...limits, memoryBudget: "250M" }));
  const [first, second] = await Promise.all([pool.take(), pool.take()]);
  await assert.rejects(pool.take({ signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  const waiting = pool.take();
  await first.close();
  const third = await waiting;
  await Promise.all([assert.rejects(pool.take(), /the pool is closed/), pool.close()]);
  assert.deepEqual([second.alive, third.alive, pool.warm], [false, false, 0]);
});
