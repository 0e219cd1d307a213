// trapbox-mcp, driven by the official client.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

import { BINARY, closedLater, isolated, PACKAGE, plant, start, until } from "./support.js";

const SERVER = join(PACKAGE, "dist/src/mcp/main.js");

async function serve(...options: string[]) {
  const client = closedLater(new Client({ name: "test", version: "1" }));
  const env = process.env as Record<string, string>;
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [SERVER, ...options], env }),
  );
  const call = async (name: string, input: Record<string, unknown> = {}, signal?: AbortSignal) => {
    const result = (await client.callTool({ name, arguments: input }, undefined, {
      signal,
    })) as CallToolResult;
    const texts = result.content.flatMap((block) => (block.type === "text" ? block.text : []));
    return { ...result, texts, text: texts.join("\n") };
  };
  return { client, call };
}

isolated("an agent edits, looks and goes back, and only the user applies", async () => {
  plant({ "project/app.py": "print('helo')\n" });
  const { client, call } = await serve("--workspace", "project", "--keep", "agent");
  assert.deepEqual(
    (await client.listTools()).tools.map(({ name }) => name),
    ["run_command", "run_code", "read_file", "write_file", "list_files", "diff", "snapshot", "restore"],
  );
  const { text: tag } = await call("snapshot");
  await call("run_command", { command: "rm app.py; mkdir sub; touch 'a\nb'" });
  assert.equal((await call("list_files")).text, '"a\\nb" (0 bytes)\nsub/');
  assert.equal((await call("restore", { tag })).isError, false);
  assert.match((await call("restore", { tag: "nothing" })).text, RegExp(`no such snapshot.*${tag}`));
  assert.equal((await call("read_file", { path: "app.py" })).text, "print('helo')\n");
  await call("write_file", { path: "app.py", content: "print('hello')\n" });
  assert.deepEqual((await call("run_command", { command: "python3 app.py" })).texts, ["hello\n"]);
  assert.match((await call("diff")).text, /^M app\.py\n.*-print\('helo'\)\n\+print\('hello'\)/s);
  const failed = await call("run_command", { command: "cat; echo bad >&2; exit 3", stdin: "in" });
  assert.deepEqual([failed.isError, failed.texts], [true, ["in", "stderr:\nbad\n", "exit code 3"]]);
  await client.close();
  assert.equal(readFileSync("project/app.py", "utf8"), "print('helo')\n");
  execFileSync(BINARY, ["apply", "agent"], { stdio: "pipe" });
  assert.equal(readFileSync("project/app.py", "utf8"), "print('hello')\n");
});

isolated("a DataFrame comes back as HTML and a plot as PNG", async () => {
  const { call } = await serve();
  const table = await call("run_code", {
    code: "import pandas; df = pandas.DataFrame({'price': [3, 5]}); df",
  });
  assert.match(table.text, /price\n0 +3/);
  assert.match(JSON.stringify(table.content.at(-1)), /"mimeType":"text\/html".*<th>price<\/th>/);
  const plot = await call("run_code", { code: "df.plot().figure.savefig('plot.png')" });
  assert.doesNotMatch(plot.text, /denied/);
  for (const { content } of [plot, await call("read_file", { path: "plot.png" })]) {
    const image = content.find((block) => block.type === "image");
    assert.equal(image?.mimeType, "image/png");
    assert.equal(Buffer.from(image.data, "base64").toString("latin1", 0, 4), "\x89PNG");
  }
  const failed = await call("run_code", { code: "df.nothing" });
  assert.equal(failed.isError, true);
  assert.match(failed.text, /AttributeError/);
  assert.equal((await call("run_code", { code: "6 * 7", language: "javascript" })).text, "42");
});

isolated("every result is bounded, and says what it leaves out", async () => {
  const { call } = await serve("--max-text", "2K", "--max-images", "1K");
  const bounded = async (...request: Parameters<typeof call>) => {
    const result = await call(...request);
    assert.ok(Buffer.byteLength(result.texts.join("")) <= 2048, result.text);
    return result;
  };
  const flood = await bounded("run_command", { command: "seq 100000; seq 100000 >&2; exit 1" });
  assert.match(flood.text, /^1\n.*bytes are left out.*100000\n\nstderr:\n1\n.*100000\n\nexit code 1$/s);
  assert.equal((await call("run_command", { command: String.raw`printf '\0\033[2J\t'` })).text, "??[2J\t");
  const code = String.raw`
class Big:
    def _repr_png_(self): return b"\x89PNG\r\n\x1a\n" + bytes(600)
    def _repr_html_(self): return "x" * 2000
for _ in range(3): display(Big())
raise ValueError("é" * 100000)`;
  const rich = await bounded("run_code", { code });
  assert.deepEqual(rich.content.filter(({ type }) => type !== "text").length, 1);
  assert.match(rich.text, /left out, as too large.*3 text\/html, 2 image\/png/s);

  const content = "é€😀\f\n".repeat(500);
  await call("write_file", { path: "long", content });
  let whole = "";
  for (let offset: string | undefined = "0"; offset;) {
    const { texts }: { texts: string[] } = await bounded("read_file", {
      path: "long",
      offset: Number(offset),
    });
    whole += texts[0] ?? "";
    offset = /offset (\d+)/.exec(texts[1] ?? "")?.[1];
  }
  assert.equal(whole, content);
  await call("run_command", { command: "touch $(seq 500); head -c 9 /dev/zero >zeros" });
  assert.match((await bounded("list_files")).text, /502 entries. For more, give offset \d+/);
  assert.match((await bounded("read_file", { path: "zeros" })).text, /binary file of 9 bytes/);
});

isolated("a denial tells its cause, and no argument widens the policy", async () => {
  plant({ "tables/prices.csv": "tea,3\n", "project/.env": "canary", "outside/notes.txt": "canary" });
  const outside = join(process.cwd(), "outside/notes.txt");
  const { call } = await serve("--workspace", "project", "--keep", "agent", "--ro", "tables:/tables");
  const denied: [string, Record<string, unknown>, RegExp][] = [
    ["run_command", { command: `cat ${outside}` }, /notes\.txt: not mounted; the option --ro /],
    ["run_code", { code: "open('/tables/prices.csv', 'w')" }, /prices\.csv: read-only/],
    ["read_file", { path: outside }, /notes\.txt: not mounted/],
    ["read_file", { path: ".env" }, /\.env: hidden/],
    ["write_file", { path: "/tables/new/a.csv", content: "" }, /new: read-only/],
    ["run_command", { command: `cat ${outside}`, ro: outside }, /Unrecognized key/],
  ];
  for (const [name, input, cause] of denied) {
    const { text, isError } = await call(name, input);
    assert.match(text, cause);
    assert.deepEqual([isError, text.includes("canary")], [true, false]);
  }
  assert.match((await call("run_command", { command: `cat ${outside}; true` })).text, /not mounted/);
  assert.doesNotMatch((await call("read_file", { path: "missing" })).text, /denied/);
  assert.doesNotMatch((await call("run_command", { command: "sleep 600", timeout: 0.01 })).text, /denied/);
});

isolated("a joined sandbox keeps the server's timeout and quiet, and hears of a cancellation", async () => {
  plant({ "outside.txt": "canary" });
  const box = await start({ detach: true, lifetime: "10m" });
  const brief = await serve("--connect", box.id, "--timeout", "0.2", "-q");
  assert.match(
    (await brief.call("run_command", { command: "sleep 600", timeout: 600 })).text,
    /124 \(timeout\)/,
  );
  assert.doesNotMatch(
    (await brief.call("read_file", { path: join(process.cwd(), "outside.txt") })).text,
    /mounted/,
  );
  await brief.client.close();

  const { call } = await serve("--connect", box.id, "--timeout", "unlimited");
  const controller = new AbortController();
  const sleeping = call("run_command", { command: "sleep 600" }, controller.signal);
  await until(async () => (await box.status()).commands === 1);
  controller.abort();
  await assert.rejects(sleeping);
  await until(async () => (await box.status()).commands === 0);
  await box.kill();
  assert.match((await call("list_files")).text, /has ended.*only the user can start another/);
});

isolated("a request that is too long is refused, and the sandbox goes on", async () => {
  const { call } = await serve();
  await call("write_file", { path: "big", content: "a".repeat(11 << 20) });
  await assert.rejects(
    call("write_file", { path: "big", content: "a".repeat(32 << 20) }),
    /more than 33554432 bytes/,
  );
  assert.equal((await call("list_files")).text, `big (${11 << 20} bytes)`);
});

isolated("a request that comes just before the end of stdin is answered", () => {
  const params = { name: "write_file", arguments: { path: "note", content: "last" } };
  const input = `not JSON\n${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params })}\n`;
  const done = spawnSync(process.execPath, [SERVER], { input, encoding: "utf8" });
  assert.match(done.stdout, /Wrote 4 bytes/);
  assert.equal(done.status, 0);
});

isolated("bad options end the server at once, with the cause", () => {
  const cases: [string[], RegExp][] = [
    [["--no-such-option"], /--no-such-option/],
    [["--memory", "lots"], /lots/],
    [["--connect", "box", "--ro", "/usr"], /--ro cannot go with --connect/],
  ];
  for (const [options, cause] of cases) {
    const done = spawnSync(process.execPath, [SERVER, ...options], { encoding: "utf8" });
    assert.deepEqual([done.status, done.stdout], [125, ""]);
    assert.match(done.stderr, cause);
  }
});
