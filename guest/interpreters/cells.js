// Runs each cell that comes on stdin, as supervisor/cells/languages.h describes, and answers in the packets of
// supervisor/cells/packets.h. V8's inspector evaluates them as a browser's console does: `await` works at the
// top, and `let` and `const` can be declared again. It needs Node 18 or later, and opens no port.
"use strict";

// A cell may declare these names for itself.
const { Array, ArrayBuffer, Buffer, Error, JSON, Number, Object, Promise, Set, String, Symbol, TypeError } = globalThis;
const { clearTimeout, console, process } = globalThis;
const fs = require("fs");
const inspector = require("inspector");
const net = require("net");
const util = require("util");
const vm = require("vm");

const PAYLOAD_BYTES = 4000;
const MAX_TEXT = 1 << 20;
const MAX_ERROR_TEXT = 64 << 10;
const OBJECT_GROUP = "cell";
const BINARY_TYPE = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;
const SHORTHANDS = {
  html: "text/html",
  markdown: "text/markdown",
  svg: "image/svg+xml",
  png: "image/png",
  jpeg: "image/jpeg",
  json: "application/json",
};

/** The cell that is running, if any: its marker, the timers that it has set, and how to abandon it. */
let cell = null;
let cellCount = -1;

// Replies

function write(descriptor, kind, payload = Buffer.alloc(0)) {
  const header = `\x1e${cell.marker}${kind}${payload.length.toString(16).padStart(4, "0")}`;
  fs.writeSync(descriptor, Buffer.concat([Buffer.from(header), payload]));
}

function send(kind, data) {
  for (let at = 0; at < data.length; at += PAYLOAD_BYTES) write(1, kind, data.subarray(at, at + PAYLOAD_BYTES));
}

function bytesOf(type, data) {
  if (!/^[ -~]{1,127}$/.test(type)) throw new TypeError(`${util.inspect(type)} is no media type`);
  if (ArrayBuffer.isView(data)) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  if (type.endsWith("json")) return Buffer.from(JSON.stringify(data) ?? "null");
  return Buffer.from(data, BINARY_TYPE.test(type) ? "base64" : "utf8");
}

function publish(bundle, isValue = false) {
  const forms = Object.entries(bundle).map(([type, data]) => [type, bytesOf(type, data)]);
  if (!cell) return console.log(bundle["text/plain"] ?? "");
  write(1, "N", Buffer.from(isValue ? "value" : ""));
  for (const [type, data] of forms) {
    write(1, "T", Buffer.from(`${data.length} ${type}`));
    send("D", data);
  }
  write(1, "Z");
}

function isPlain(value) {
  return Array.isArray(value) || (value && [Object.prototype, null].includes(Object.getPrototypeOf(value)));
}

/** JSON.stringify() would make `{}` of a Map, and null of NaN. */
function requirePlain(_, value) {
  const isLost = typeof value === "number" ? !Number.isFinite(value) : value && typeof value === "object" && !isPlain(value);
  if (isLost || ["function", "symbol"].includes(typeof value)) throw new TypeError("not JSON");
  return value;
}

/** An object may give its own forms, by the convention of Deno's notebooks. */
function bundleOf(value) {
  let text = util.inspect(value, { depth: 4, maxStringLength: null });
  const bundle = { ...value?.[Symbol.for("Jupyter.display")]?.() };
  if (text.length > MAX_TEXT) {
    text = `${text.slice(0, MAX_TEXT - 3)}...`;
    if (cell) write(1, "C");
  } else if (isPlain(value)) {
    try {
      bundle["application/json"] ??= Buffer.from(JSON.stringify(value, requirePlain));
    } catch {
      // It holds what JSON cannot, or itself.
    }
  }
  return { ...bundle, "text/plain": text };
}

globalThis.display = (value, { raw = false } = {}) => publish(raw ? value : bundleOf(value));
for (const [name, type] of Object.entries(SHORTHANDS)) globalThis.display[name] = (data) => publish({ [type]: data });

function sendError(error) {
  const isError = util.types.isNativeError(error);
  const lines = isError ? String(error.stack).split("\n") : [];
  // What lies below the cell's own frames is ours.
  const own = lines.map((line) => /^\s+at .*<cell-\d+>/.test(line)).lastIndexOf(true);
  const traceback = lines.filter((line, index) => index <= own || !/^\s+at /.test(line)).join("\n");
  send("X", Buffer.from((isError && String(error.name)) || "Error"));
  send("V", Buffer.from(isError ? String(error.message) : typeof error === "string" ? error : util.inspect(error)));
  send("B", Buffer.from(traceback.slice(0, MAX_ERROR_TEXT)));
}

// Evaluation

const session = new inspector.Session();
session.connect();

/** For the methods that answer at once. */
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (error, result) => (answer = error ?? result));
  if (answer instanceof Error) throw answer;
  return answer;
}

const own = (globalThis[Symbol.for("trapbox")] = { import: (name, options) => import(name, options) });
const OWN = 'globalThis[Symbol.for("trapbox")]';
const ownId = ask("Runtime.evaluate", { expression: OWN }).result.objectId;

function valueOf({ objectId, value, unserializableValue }) {
  ask("Runtime.callFunctionOn", {
    objectId: ownId,
    functionDeclaration: "function (value) { this.value = value; }",
    arguments: [{ objectId, value, unserializableValue }],
  });
  return own.value;
}

/** What stands for the `import` at the start of `text`, and the length of what it replaces. */
function rewriteImport(text) {
  if (/^import\s*\(/.test(text)) return [`${OWN}.import`, "import".length];
  const statement = /^import\s*(?:([^"'();]+?)\s*from\s*)?("[^"\n]+"|'[^'\n]+')(?:\s*with\s*(\{[^}]*\}))?/.exec(text);
  if (!statement) return ["import", "import".length];
  const [whole, clause = "", name, attributes] = statement;
  const module = `await ${OWN}.import(${name}${attributes ? `, { with: ${attributes} }` : ""})`;
  const patterns = [
    /^[\w$]+/.exec(clause)?.[0].replace(/.+/, "{ default: $& }"),
    /\*\s*as\s+([\w$]+)/.exec(clause)?.[1],
    /\{[^}]*\}/.exec(clause)?.[0].replace(/\s+as\s+/g, ": ").replace(/\/\/.*|\n/g, " "),
  ].filter(Boolean);
  const code = patterns.length ? `var ${patterns.map((each) => `${each} = ${module}`).join(", ")}` : `void ${module}`;
  return [`${"\n".repeat(whole.split("\n").length - 1)}${code};`, whole.length];
}

/**
 * The inspector has no loader of modules. V8 itself tells the keyword from the word in a string or a comment:
 * only there is it an error to spell it with an escape.
 */
function withoutImports(source) {
  const ESCAPED = "\\u0069mport";
  const word = /\bimport\b/g;
  let done = "";
  while (source.includes("import")) {
    const before = `async () => {\n${done}`;
    const expression = `${before}${source.replace(word, ESCAPED)}\n}`;
    const error = ask("Runtime.compileScript", { expression, sourceURL: "", persistScript: false }).exceptionDetails;
    if (!error) break;
    const lines = expression.split(/(?<=[\n\u2028\u2029]|\r(?!\n))/, error.lineNumber);
    const offset = lines.join("").length + error.columnNumber - before.length;
    const grown = ESCAPED.length - "import".length;
    const match = [...source.matchAll(word)].find((each, index) => each.index + index * grown === offset);
    if (!match) break;
    const [code, length] = rewriteImport(source.slice(match.index));
    done += source.slice(0, match.index) + code;
    source = source.slice(match.index + length);
  }
  return done + source;
}

function compiles(body) {
  const expression = `async () => {${body}\n}`;
  return !ask("Runtime.compileScript", { expression, sourceURL: "", persistScript: false }).exceptionDetails;
}

/** As in the REPL, `{ a: 1 }` is an object and not a block. */
function asObject(source) {
  return /^\s*\{/.test(source) && source.trimEnd().endsWith("}") && compiles(`(${source})`) ? `(${source})` : source;
}

/** V8 would give a cell that ends in a declaration the value of an earlier statement. */
function endsInDeclaration(source) {
  if (!/\b(const|let|var|function|class)\b/.test(source) || /^\s*\{/.test(source)) return false;
  const last = source.lastIndexOf(";");
  const endsThere = last >= 0 && !source.slice(last + 1).replace(/\/\/.*|\/\*[^]*?\*\//g, "").trim();
  return !compiles(`${source}\n,0`) && !(endsThere && compiles(`${source.slice(0, last)}\n,0`));
}

const starter = new vm.Script(`${OWN}.start()`);

function evaluate(source) {
  const expression = `${source}\n//# sourceURL=<cell-${++cellCount}>`;
  return new Promise((resolve, reject) => {
    cell.abandon = reject;
    const options = { expression, replMode: true, awaitPromise: true, objectGroup: OBJECT_GROUP };
    own.start = () =>
      session.post("Runtime.evaluate", options, (error, answer) => (error ? reject(error) : resolve(answer)));
    starter.runInThisContext({ breakOnSigint: true, displayErrors: false });
  });
}

async function run(marker, source) {
  cell = { marker, timers: new Set() };
  try {
    const { result, exceptionDetails } = await evaluate((source = asObject(withoutImports(source))));
    let value = valueOf(exceptionDetails?.exception ?? result);
    if (exceptionDetails) throw value;
    if (value !== undefined && endsInDeclaration(source)) value = undefined;
    // Or the work of a last `main()` would be cut off from its cell.
    if (util.types.isPromise(value)) value = await new Promise((resolve, reject) => value.then(resolve, (cell.abandon = reject)));
    if (value !== undefined) publish(bundleOf((globalThis._ = value)), true);
  } catch (error) {
    if (error?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED") cell.timers.forEach(clearTimeout);
    sendError(error);
  }
  own.value = undefined;
  ask("Runtime.releaseObjectGroup", { objectGroup: OBJECT_GROUP });
  write(2, "E");
  write(1, "E");
  cell = null;
}

// The process

for (const name of ["setTimeout", "setInterval"]) {
  globalThis[name] = new Proxy(globalThis[name], {
    apply(set, self, values) {
      const timer = set(...values);
      cell?.timers.add(timer);
      return timer;
    },
  });
}
process.on("SIGINT", () =>
  cell?.abandon(Object.assign(new Error("interrupted"), { code: "ERR_SCRIPT_EXECUTION_INTERRUPTED" })),
);
process.on("uncaughtException", (error) => console.error("Uncaught", error));
// Or what a cell prints could come after its end.
for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);

async function serve() {
  const requests = new net.Socket({ fd: fs.openSync("/dev/fd/0", "r"), writable: false });
  fs.closeSync(0);
  fs.openSync("/dev/null", "r");
  ask("Runtime.enable");
  let chunks = [];
  let missing = 0;
  for await (const chunk of requests) {
    chunks.push(chunk);
    if ((missing -= chunk.length) > 0) continue;
    const request = Buffer.concat(chunks);
    const start = request.indexOf("\n") + 1;
    const [size, marker] = request.toString("latin1", 0, start).trim().split(" ");
    missing = start ? start + Number(size) - request.length : 1;
    if (missing) continue;
    chunks = [];
    await run(marker, request.toString("utf8", start));
  }
}

serve();
