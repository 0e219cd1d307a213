// The tarball, installed outside the checkout: its binary, its commands, its types and the manual's examples.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { BINARY, CHECKOUT, closedLater, isolated, OUTER_ENVIRONMENT, PACKAGE } from "./support.js";

const PAGES = ["typescript/README.md", "docs/guide/typescript.md", "docs/reference/typescript.md"];
const EXAMPLE = /^```ts\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?/gms;

const examples = PAGES.flatMap((page) =>
  [...readFileSync(join(CHECKOUT, page), "utf8").matchAll(EXAMPLE)].map(([, code = "", printed], index) => ({
    name: `${page.replace(/\W/g, "-")}-${index + 1}`,
    code,
    printed,
  })),
);
const project = mkdtempSync(join(tmpdir(), "trapbox-ts-project-"));

function inProject(program: string, ...args: string[]): void {
  try {
    execFileSync(program, args, { cwd: project, env: OUTER_ENVIRONMENT, stdio: "pipe" });
  } catch (error) {
    assert.fail(`${String(error)}${String((error as { stdout: unknown }).stdout)}`);
  }
}

/** Only the package can tell where the binary is. */
function environment(): Record<string, string> {
  const { HOME = "", PATH = "", TRAPBOX_STATE = "" } = process.env;
  return { HOME, PATH, TRAPBOX_STATE };
}

function output(program: string, ...args: string[]): string {
  return execFileSync(program, args, { env: environment(), encoding: "utf8" });
}

before(() => {
  mkdirSync(join(project, "packed"));
  inProject(join(CHECKOUT, "packaging/npm-pack"), dirname(BINARY), "packed");
  writeFileSync(join(project, "package.json"), '{"type": "module"}');
  const [tarball = ""] = readdirSync(join(project, "packed"));
  inProject("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", `./packed/${tarball}`);
  for (const { name, code } of examples) writeFileSync(join(project, `${name}.ts`), code);
  const types = ["--types", "node", "--typeRoots", join(PACKAGE, "node_modules/@types"), "--skipLibCheck"];
  const language = ["--strict", "--module", "node16", "--target", "es2022", "--lib", "es2022"];
  inProject(
    join(PACKAGE, "node_modules/.bin/tsc"),
    ...types,
    ...language,
    ...examples.map(({ name }) => `${name}.ts`),
  );
});

after(() => rmSync(project, { recursive: true }));

test("the lock file names no registry, and each page has examples", () => {
  assert.doesNotMatch(readFileSync(join(PACKAGE, "package-lock.json"), "utf8"), /"resolved"/);
  assert.equal(examples.filter(({ name }) => name.endsWith("-1")).length, PAGES.length);
});

for (const { name, printed } of examples) {
  isolated(`the example ${name} prints what is shown`, () => {
    assert.equal(output(process.execPath, join(project, `${name}.js`)), printed ?? "");
  });
}

isolated("require works too, and uses the binary in the package", () => {
  const script = `require("trapbox").Sandbox.create().then(async (box) =>
    console.log(require("node:fs").readFileSync("/proc/" + (await box.status()).pid + "/cmdline", "utf8")))`;
  writeFileSync(join(project, "required.cjs"), script);
  assert.match(
    output(process.execPath, join(project, "required.cjs")),
    /node_modules\/trapbox\/bin\/trapbox/,
  );
});

isolated("the package installs trapbox and trapbox-mcp", async () => {
  const commands = join(project, "node_modules/.bin");
  const client = closedLater(new Client({ name: "test", version: "1" }));
  await client.connect(
    new StdioClientTransport({ command: join(commands, "trapbox-mcp"), env: environment() }),
  );
  const { content } = await client.callTool({ name: "run_command", arguments: { command: "echo 42" } });
  assert.deepEqual(content, [{ type: "text", text: "42\n" }]);
  assert.equal(
    output(join(commands, "trapbox"), "--version"),
    `trapbox ${client.getServerVersion()?.version ?? ""}\n`,
  );
});
