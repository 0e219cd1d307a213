// Gives the SDK one whole request at a time. Left to itself, it would close at the first that is too long.
import { Transform } from "node:stream";

import { ByteJoiner } from "../bytes.js";

export const MAX_REQUEST_BYTES = 32 << 20;
const NEWLINE = 0x0a;
const EDGE_BYTES = 512;
const ID = String.raw`"id"\s*:\s*(0|[1-9]\d*|"[\w .:-]*")`;
const OTHER_KEY = String.raw`"(?:jsonrpc|method)"\s*:\s*"[^"]*"`;
const ID_AT_START = RegExp(String.raw`^\s*\{\s*(?:${OTHER_KEY}\s*,\s*)*${ID}`);
const ID_AT_END = RegExp(String.raw`${ID}(?:\s*,\s*${OTHER_KEY})*\s*\}\s*$`);

/** `refuse` gets the id of a request that is too long, which stands before or after its `params`. */
export function wholeRequests(refuse: (id: string | number | undefined) => void): Transform {
  let line = new ByteJoiner();
  let length = 0;
  let end = "";
  return new Transform({
    readableObjectMode: true,
    transform(chunk: Buffer, _, done) {
      for (let rest = chunk; rest.length;) {
        const part = rest.subarray(0, rest.indexOf(NEWLINE) + 1 || rest.length);
        rest = rest.subarray(part.length);
        if ((length += part.length) <= MAX_REQUEST_BYTES) line.add(part);
        end = (end + part.subarray(-EDGE_BYTES).toString()).slice(-EDGE_BYTES);
        if (part.at(-1) !== NEWLINE) continue;
        if (length <= MAX_REQUEST_BYTES) {
          this.push(line.bytes);
        } else {
          const [, id] =
            ID_AT_START.exec(line.bytes.toString("utf8", 0, EDGE_BYTES)) ?? ID_AT_END.exec(end) ?? [];
          refuse(id && (JSON.parse(id) as string | number));
        }
        [line, length, end] = [new ByteJoiner(), 0, ""];
      }
      done();
    },
  });
}
