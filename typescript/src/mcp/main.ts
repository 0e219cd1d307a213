#!/usr/bin/env node
// trapbox-mcp: one sandbox, served to one agent on stdin and stdout.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline, type Readable } from "node:stream";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js";

import { asError } from "../errors.js";
import { Sandbox } from "../sandbox.js";
import { ignore } from "../transport.js";
import { addChangeTools } from "./changes.js";
import { addFileTools } from "./files.js";
import { type Options, parseOptions, USAGE } from "./options.js";
import { MAX_REQUEST_BYTES, wholeRequests } from "./requests.js";
import { addRunningTools } from "./running.js";
import { Toolbox } from "./toolbox.js";

const OWN_FAILURE = 125; // as for trapbox itself

function say(message: string): void {
  console.error(`trapbox-mcp: ${message}`);
}

function version(): string {
  const text = readFileSync(join(__dirname, "../../../package.json"), "utf8");
  return (JSON.parse(text) as { version: string }).version;
}

function openTransport(): [StdioServerTransport, Readable] {
  const requests = wholeRequests((id) => {
    const message = `the request has more than ${MAX_REQUEST_BYTES} bytes`;
    if (id === undefined) say(message);
    else void transport.send({ jsonrpc: "2.0", id, error: { code: ErrorCode.InvalidRequest, message } });
  });
  const transport = new StdioServerTransport(requests, process.stdout, { maxBufferSize: MAX_REQUEST_BYTES });
  pipeline(process.stdin, requests, ignore);
  return [transport, requests];
}

function clientGone(server: McpServer, requests: Readable): Promise<void> {
  return new Promise((resolve) => {
    server.server.onclose = resolve;
    requests.once("close", resolve);
    process.stdout.on("error", () => resolve());
    for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) process.once(signal, () => resolve());
  });
}

async function serve(options: Options): Promise<void> {
  const { connect, sandbox } = options;
  const box = await (connect === undefined ? Sandbox.create(sandbox) : Sandbox.connect(connect));
  if (sandbox.workspace && !box.id)
    say("changes to the workspace are dropped at the end; to keep them, add --keep NAME");
  const instructions =
    `These tools work in one Linux sandbox, whose working folder is ${box.workdir}. ` +
    "The user has set its limits and what it may reach. No tool can change that, so tell the user what you need.";
  const server = new McpServer({ name: "trapbox", version: version() }, { instructions });
  const tools = new Toolbox(server, box, options);
  addRunningTools(tools);
  addFileTools(tools);
  addChangeTools(tools);
  server.server.onerror = (error) => say(error.message);
  const [transport, requests] = openTransport();
  await Promise.all([clientGone(server, requests), server.connect(transport)]);
  await tools.finishCalls();
  await server.close();
  await box.close();
  process.stdin.destroy();
}

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) process.stdout.write(USAGE);
  else if (options.version) console.log(`trapbox-mcp ${version()}`);
  else await serve(options);
}

main().catch((error: unknown) => {
  say(asError(error).message);
  process.exitCode = OWN_FAILURE;
});
