// Streaming, flow control and AbortSignal.
import assert from "node:assert/strict";
import { Blob } from "node:buffer";
import { randomBytes } from "node:crypto";
import { getEventListeners } from "node:events";
import { createReadStream, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";

import { Sandbox } from "../src/index.js";
import { isolated, plant, start, until } from "./support.js";

const MIB = 1 << 20;
const REASON = new Error("the caller's own reason");

function abortedByOutput() {
  const controller = new AbortController();
  return { signal: controller.signal, onStdout: () => controller.abort(REASON) };
}

function* failingSource(): Generator<string> {
  yield "half";
  throw REASON;
}

isolated("output comes while the command runs, and no character is torn", async () => {
  const box = await start();
  let seen = "";
  const script = String.raw`printf 'a\303'; read _; printf '\251'`;
  const job = await box.commands.run(script, {
    background: true,
    stdin: true,
    onStdout: (text) => (seen += text),
  });
  await until(() => seen === "a");
  await job.sendStdin("\n");
  assert.equal((await job.wait()).stdout, "aé");
  assert.equal(seen, "aé");
  await assert.rejects(job.sendStdin("late"), { code: "EPIPE" });
});

isolated("a slow callback holds back its own command, and no other", async () => {
  const box = await start();
  let release = (): void => undefined;
  const released = new Promise<void>((resolve) => (release = resolve));
  let count = 0;
  const flood = box.commands.run(`head -c ${12 * MIB} /dev/zero; touch done`, {
    maxOutput: "unlimited",
    onStdout: (text) => ((count += text.length), released),
  });
  await until(() => count > 0);
  assert.equal((await box.commands.run("sleep 0.2; ls")).stdout, "");
  release();
  const done = await flood;
  assert.deepEqual(
    [count, done.stdoutBytes.length, done.truncated, done.ok],
    [12 * MIB, 10 * MIB, true, true],
  );
});

isolated("streams of several windows go in and come out whole", async () => {
  const box = await start();
  const data = randomBytes(5 * MIB + 1);
  plant({ data });
  assert.ok((await box.commands.run(["cat"], { stdin: createReadStream("data") })).stdoutBytes.equals(data));
  await box.files.write("copy", createReadStream("data"));
  assert.ok((await box.files.readBytes("copy")).equals(data));
  assert.deepEqual(
    await box.files.readBytes("copy", { offset: MIB, length: 9, limit: 9 }),
    data.subarray(MIB, MIB + 9),
  );
  assert.equal((await box.commands.run("head -c 1 | wc -c", { stdin: data })).stdout, "1\n");
  assert.equal((await box.runCode(`len("${"é".repeat(MIB)}")`)).text, String(MIB));
});

isolated("each kind of input is taken", async () => {
  const box = await start();
  const bytes = new TextEncoder().encode("😀");
  for (const stdin of [bytes, Uint8Array.from(bytes).buffer, new Blob([bytes]), "😀".split("")]) {
    assert.equal((await box.commands.run(["cat"], { stdin })).stdout, "😀");
  }
});

isolated("a source may reuse its buffer", async () => {
  const box = await start();
  const chunk = Buffer.alloc(MIB);
  function* chunks(): Generator<Buffer> {
    for (const letter of "abcd") yield chunk.fill(letter);
  }
  assert.equal((await box.commands.run("tr -s a-d", { stdin: chunks() })).stdout, "abcd");
});

isolated("a source that fails is not taken for the whole input", async () => {
  const box = await start();
  await box.files.write("note", "old");
  await assert.rejects(box.files.write("note", failingSource()), REASON);
  await assert.rejects(
    box.commands.run("cat >/dev/null && echo new >note", { stdin: failingSource() }),
    REASON,
  );
  await until(async () => (await box.status()).commands === 0);
  assert.equal(await box.files.read("note"), "old");
});

isolated("more calls than the protocol has room for wait their turn", async () => {
  const box = await start();
  await box.files.write("big", Buffer.alloc(3 * MIB));
  for (let round = 0; round < 3; round++)
    for await (const chunk of box.files.stream("big")) if (chunk.length) break;
  const names = Array.from({ length: 600 }, (_, index) => `f${index}`);
  await Promise.all(names.map((name) => box.files.write(name, name)));
  assert.deepEqual(await Promise.all(names.map((name) => box.files.read(name))), names);
});

isolated("an abort or a callback that throws kills the command", async () => {
  const box = await start();
  const script = "sleep 600 & echo started; wait";
  await assert.rejects(box.commands.run(script, abortedByOutput()), REASON);
  await assert.rejects(box.commands.run(script, { onStdout: () => Promise.reject(REASON) }), REASON);
  await until(async () => (await box.status()).processes === 0);
});

isolated("an abort interrupts a cell and keeps its variables", async () => {
  const box = await start();
  await assert.rejects(
    box.runCode("import time; x = 21; print(flush=True); time.sleep(600)", abortedByOutput()),
    REASON,
  );
  assert.equal((await box.runCode("x * 2")).text, "42");
});

isolated(
  "a signal that is aborted already starts nothing, and one that is not keeps no listener",
  async () => {
    const box = await start();
    const aborted = { signal: AbortSignal.abort(REASON) };
    await assert.rejects(Sandbox.create(aborted), REASON);
    await assert.rejects(box.commands.run("touch made", aborted), REASON);
    await assert.rejects(box.files.write("made", "", aborted), REASON);
    const { signal } = new AbortController();
    await box.commands.run("true", { signal });
    await assert.rejects(box.files.read("made", { signal }), { code: "ENOENT" });
    assert.deepEqual(getEventListeners(signal, "abort"), []);
  },
);

isolated("to abort a wait, or to leave, lets the command go on", async () => {
  const box = await start();
  const job = await box.commands.run("read line; echo $line", { background: true, stdin: true });
  await assert.rejects(job.wait({ signal: AbortSignal.timeout(1) }), { name: "TimeoutError" });
  await job.leave();
  await assert.rejects(job.wait(), /attach to it again/);
  const controller = new AbortController();
  await box.commands.attach(job.id, controller);
  controller.abort();
  const again = await box.commands.attach(job.id);
  await again.sendStdin("alive\n");
  assert.equal((await again.wait()).stdout, "alive\n");
});

isolated("a terminal is typed in, resized and signalled", async () => {
  const box = await start();
  const pty = { rows: 10, columns: 20 };
  const job = await box.commands.run("stty size; read _; stty size; exec sleep 600", {
    background: true,
    pty,
  });
  await until(() => job.stdout.includes("10 20"));
  job.resize({ rows: 30, columns: 40 });
  await job.sendStdin("\n");
  await until(() => job.stdout.includes("30 40"));
  job.sendSignal("SIGTERM");
  assert.equal((await job.wait()).signal, 15);
});

isolated("results are streamed, and can be sent on as JSON", async () => {
  const box = await start();
  const seen: unknown[] = [];
  const done = await box.runCode("display(1); 2", { onResult: (result) => seen.push(result.text) });
  assert.deepEqual(seen, ["1", "2"]);
  assert.match(JSON.stringify(done), /"results":\[\{"isValue":false,"text":"1"/);
});

isolated("closing a watcher ends its loop", async () => {
  const box = await start();
  const watcher = await box.files.watch();
  await box.files.makeDir("new");
  const seen = [];
  for await (const { path } of watcher) {
    seen.push(path);
    watcher.close();
  }
  assert.deepEqual(seen, ["new"]);
});

isolated("a large file is copied through links, and loses its set-id bit", async () => {
  const box = await start();
  const data = randomBytes(5 * MIB);
  plant({ data });
  symlinkSync("data", "link");
  await box.files.upload("link", "in/data");
  assert.ok((await box.commands.run("chmod 4700 in/data && ln -s in/data link")).ok);
  await assert.rejects(box.files.download("link", "copy", { limit: MIB }), { name: "TooLarge" });
  await box.files.download("link", "copy");
  await box.commands.run("truncate -s 6M in/data");
  await box.files.download("link", "link");
  assert.deepEqual([statSync("link").size, statSync("data").size], [6 * MIB, 5 * MIB]);
  assert.ok(readFileSync("copy").equals(data));
  assert.deepEqual([readdirSync("."), statSync("copy").mode & 0o7777], [["copy", "data", "link"], 0o700]);
});

isolated("through a launcher, the bytes of a copy pass through the client", async () => {
  const box = await start({ launcher: ["env", "-C", "/"], binary: process.env.TRAPBOX });
  const data = randomBytes(2 * MIB);
  plant({ data, old: "old" });
  await box.files.upload("data", "in/data");
  await assert.rejects(box.files.download("in/data", "old", { limit: MIB }), { name: "TooLarge" });
  assert.deepEqual([readdirSync("."), statSync("old").size], [["data", "old"], 3]);
  await assert.rejects(box.files.download("in/data", "no/data"), {
    name: "FileError",
    code: "ENOENT",
    path: "no/data",
  });
  await box.commands.run("chmod 700 in/data");
  await box.files.download("in/data", "old");
  assert.ok(readFileSync("old").equals(data));
  assert.equal(statSync("old").mode & 0o777, 0o700);
});
