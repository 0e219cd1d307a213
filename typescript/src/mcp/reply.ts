// The result of a tool, cut down to what an agent has room for. Whatever is left out, it says so.
import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/sdk/types.js";

import type { Bounds } from "./options.js";

const MAX_IMAGES = 8;
const MAX_DOCUMENTS = 8;
const NOTE_BYTES = 160;
/** These would act in a client's terminal, and take six bytes each in JSON. */
const CONTROL = /[^\P{Cc}\t\n\r]/gu;

/** Moves back to where a character of UTF-8 begins. */
export function characterStart(bytes: Buffer, at: number): number {
  let start = at;
  while (start > Math.max(at - 3, 0) && ((bytes[start] ?? 0) & 0xc0) === 0x80) start--;
  return start;
}

/** Keeps the start and the end, where a log has its first error and its summary. */
function clip(text: string, room: number): string {
  const bytes = Buffer.from(text);
  if (bytes.length <= room) return text;
  const half = Math.max(Math.floor((room - NOTE_BYTES) / 2), 0);
  const [head, tail] = [characterStart(bytes, half), characterStart(bytes, bytes.length - half)];
  const note = `\n[... ${tail - head} bytes are left out here ...]\n`;
  return bytes.toString("utf8", 0, head) + note + bytes.toString("utf8", tail);
}

/** The most that each may have, so that the short ones stay whole and the long ones share the rest. */
function fairShare(sizes: number[], room: number): number {
  let left = room;
  for (const [done, size] of [...sizes].sort((one, other) => one - other).entries()) {
    const share = left / (sizes.length - done);
    if (size > share) return share;
    left -= size;
  }
  return Infinity;
}

/** A name from the guest, on one line. */
export function quoted(name: string): string {
  return /[\p{C}"]/u.test(name) ? JSON.stringify(name) : name;
}

export class Reply {
  readonly #bounds: Bounds;
  readonly #texts: { text: string; isExact: boolean }[] = [];
  readonly #images: ContentBlock[] = [];
  readonly #documents: ContentBlock[] = [];
  #imageBytes = 0;
  #documentBytes = 0;
  readonly #leftOut = new Map<string, number>();

  constructor(bounds: Bounds) {
    this.#bounds = bounds;
  }

  /** Each is a block of its own, so a guest's output cannot pass for part of the next. */
  text(text: string, heading?: string): this {
    if (text) this.#texts.push({ text: heading ? `${heading}:\n${text}` : text, isExact: false });
    return this;
  }

  /** With its control characters, for what the agent may write back. */
  exactText(text: string): this {
    this.#texts.push({ text, isExact: true });
    return this;
  }

  image(data: Buffer, mimeType: string): this {
    if (this.#images.length === MAX_IMAGES || this.#imageBytes + data.length > this.#bounds.images) {
      return this.leaveOut(mimeType);
    }
    this.#imageBytes += data.length;
    this.#images.push({ type: "image", mimeType, data: data.toString("base64") });
    return this;
  }

  /** Such as HTML, of which a part is no use. Together they get up to half of the room for text. */
  document(text: string, mimeType: string): this {
    const bytes = this.#documentBytes + Buffer.byteLength(text);
    if (this.#documents.length === MAX_DOCUMENTS || bytes > this.#bounds.text / 2)
      return this.leaveOut(mimeType);
    this.#documentBytes = bytes;
    const uri = `trapbox:result/${this.#documents.length + 1}`;
    this.#documents.push({ type: "resource", resource: { uri, mimeType, text } });
    return this;
  }

  leaveOut(mimeType: string): this {
    this.#leftOut.set(mimeType, (this.#leftOut.get(mimeType) ?? 0) + 1);
    return this;
  }

  end(isError = false): CallToolResult {
    const counts = [...this.#leftOut].map(([mimeType, count]) => `${count} ${mimeType}`);
    this.text(counts.join(", "), "left out, as too large or too many for one result");
    const sizes = this.#texts.map(({ text }) => Buffer.byteLength(text));
    const room = fairShare(sizes, this.#bounds.text - this.#documentBytes);
    const texts = this.#texts.map(({ text, isExact }): ContentBlock => {
      const clipped = clip(text, room);
      return { type: "text", text: isExact ? clipped : clipped.replace(CONTROL, "?") };
    });
    const content = [...texts, ...this.#images, ...this.#documents];
    return { content: content.length ? content : [{ type: "text", text: "(no output)" }], isError };
  }
}
