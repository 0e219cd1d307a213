// Between the protocol's bytes and JavaScript's strings.
import { isUtf8 } from "node:buffer";

export type Data = string | Uint8Array | ArrayBuffer;

const ESCAPE_BASE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;

/** The same memory, and not a copy. */
export function asBuffer(data: Data): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  if (data instanceof ArrayBuffer) return Buffer.from(data);
  if (!ArrayBuffer.isView(data)) throw new TypeError(`expected a string or bytes, not ${typeof data}`);
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

/** What is not UTF-8 becomes U+FFFD. */
export function decodeText(bytes: Uint8Array): string {
  return asBuffer(bytes).toString();
}

/** A byte that is not UTF-8 becomes a lone surrogate, as in Python, so that the name still finds its file. */
export function decodeName(bytes: Uint8Array): string {
  const buffer = asBuffer(bytes);
  if (isUtf8(buffer)) return buffer.toString();
  let name = "";
  for (let at = 0; at < buffer.length;) {
    const size = [1, 2, 3, 4].find((count) => isUtf8(buffer.subarray(at, at + count)));
    name += size
      ? buffer.toString("utf8", at, at + size)
      : String.fromCharCode(ESCAPE_BASE + buffer.readUInt8(at));
    at += size ?? 1;
  }
  return name;
}

/** For a path, an argument or a variable. Undoes `decodeName`. */
export function encodeName(name: string, what = "a path"): Buffer {
  if (typeof name !== "string") throw new TypeError(`${what} must be a string, not ${typeof name}`);
  if (name.includes("\0")) throw new TypeError(`${what} cannot hold a NUL`);
  const parts = name.split(ESCAPED_BYTE);
  return Buffer.concat(
    parts.map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - ESCAPE_BASE) : Buffer.from(part))),
  );
}

export function encodeNames(names: string | readonly string[] = []): Buffer[] {
  return (typeof names === "string" ? [names] : names).map((name) => encodeName(name));
}

export type Variables = Readonly<Record<string, string | undefined>>;

/** As NAME=VALUE. One whose value is undefined is left out, as node:child_process does. */
function pairsOf(variables: Variables = {}): string[] {
  return Object.entries(variables).flatMap(([name, value]) => {
    if (!name || /[=\0]/.test(name)) throw new TypeError(`${JSON.stringify(name)} cannot name a variable`);
    if (value === undefined) return [];
    if (`${name}=${value}`.includes("\0")) throw new TypeError(`the value of ${name} cannot hold a NUL`);
    return [`${name}=${value}`];
  });
}

export type Metadata = Readonly<Record<string, string | number>>;

/** A user's id that is missing must not come to mean every user. */
export function metadataPairs(metadata: Metadata): string[] {
  if (Object.prototype.toString.call(metadata) !== "[object Object]")
    throw new TypeError("metadata takes an object");
  const texts = Object.entries(metadata).map(([name, value]): [string, string] => {
    if (!["string", "number"].includes(typeof value))
      throw new TypeError(`metadata: ${name} must be a string or a number, not ${typeof value}`);
    return [name, String(value)];
  });
  return pairsOf(Object.fromEntries(texts));
}

export function encodeVariables(variables: Variables | undefined): Buffer[] {
  return encodeNames(pairsOf(variables));
}

export function parsePairs(pairs: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    pairs.map((pair) => {
      const [name = "", ...value] = pair.split("=");
      return [name, value.join("=")];
    }),
  );
}

/** Joins chunks at a cost that follows their bytes and not their number, which a guest chooses. */
export class ByteJoiner {
  #room: Buffer = Buffer.alloc(0);
  #length = 0;

  get length(): number {
    return this.#length;
  }

  get bytes(): Buffer {
    return this.#room.subarray(0, this.#length);
  }

  add(chunk: Uint8Array): this {
    const length = this.#length + chunk.length;
    if (!this.#length) {
      this.#room = asBuffer(chunk); // it is full, so it is never written to
    } else {
      if (length > this.#room.length) this.#room = Buffer.concat([this.bytes], 2 * length);
      this.#room.set(chunk, this.#length);
    }
    this.#length = length;
    return this;
  }
}
