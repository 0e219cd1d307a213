// The tools that read and write the sandbox's files.
import { z } from "zod";

import { FileError } from "../errors.js";
import type { FileInfo } from "../files.js";
import { characterStart, quoted, type Reply } from "./reply.js";
import type { Toolbox } from "./toolbox.js";

const NOTE_BYTES = 200;
const MAX_PAGE_BYTES = 16 << 20;
const SIGNATURE_BYTES = 12;
const IMAGE_SIGNATURES: [RegExp, string][] = [
  [/^89504e470d0a1a0a/, "image/png"],
  [/^ffd8ff/, "image/jpeg"],
  [/^474946383[79]61/, "image/gif"],
  [/^52494646.{8}57454250/, "image/webp"],
];
const MAY_BE_DENIED = new Set(["ENOENT", "EACCES", "EPERM", "EROFS"]);
const READ_PROBE = ': <"$1"';
const WRITE_PROBE = 'case $1 in */*) mkdir -p -- "${1%/*}/" || exit;; esac; : >>"$1"';

/** The sandbox gives the cause of a denial only to a command. So after a failure, a shell tries the same. */
async function explained<T>(tools: Toolbox, reply: Reply, probe: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof FileError && MAY_BE_DENIED.has(error.code ?? "")) {
      const { denials } = await tools.box.commands.run(["/bin/sh", "-c", probe, "sh", error.path]);
      tools.tellDenials(
        reply,
        denials.filter(({ event }) => event !== "exec"),
      );
    }
    throw error;
  }
}

/** As much of the bytes as fits once it is text, in which a byte that is not UTF-8 takes three. */
function pageOf(bytes: Buffer, room: number): Buffer {
  const upTo = (end: number) => bytes.subarray(0, characterStart(bytes, end));
  return Buffer.byteLength(upTo(room).toString()) <= room ? upTo(room) : upTo(Math.floor(room / 3));
}

function lineOf({ name, type, size, linkTarget }: FileInfo): string {
  if (type === "folder") return `${quoted(name)}/`;
  if (linkTarget) return `${quoted(name)} -> ${quoted(linkTarget)}`;
  return `${quoted(name)} (${type === "file" ? `${size} bytes` : type})`;
}

export function addFileTools(tools: Toolbox): void {
  const { files, workdir } = tools.box;
  const room = Math.min(tools.bounds.text, MAX_PAGE_BYTES) - NOTE_BYTES;
  const path = z.string().describe(`In the sandbox. A relative path starts at ${workdir}.`);
  const offset = z.number().int().nonnegative().default(0);

  tools.add("read_file", {
    description: "Read a text file of the sandbox, or look at an image. A long file comes in parts.",
    input: { path, offset: offset.describe("The byte to start at.") },
    isReadOnly: true,
    async run({ path, offset }, reply, signal) {
      const { size } = await explained(tools, reply, READ_PROBE, files.stat(path, { signal }));
      const read = (length: number) =>
        explained(tools, reply, READ_PROBE, files.readBytes(path, { offset, length, signal }));
      const bytes = await read(room + 1);
      const start = offset ? "" : bytes.toString("hex", 0, SIGNATURE_BYTES);
      const [, mimeType] = IMAGE_SIGNATURES.find(([signature]) => signature.test(start)) ?? [];
      if (mimeType && size <= tools.bounds.images) return reply.image(await read(size), mimeType).end();
      if (mimeType)
        throw new Error(`the image has ${size} bytes, and a result may have ${tools.bounds.images}`);
      if (bytes.includes(0))
        throw new Error(`it is a binary file of ${size} bytes: examine it with a command`);
      const page = pageOf(bytes, room);
      const end = offset + page.length;
      const note =
        page.length < bytes.length ? `The file has ${size} bytes. For more, give offset ${end}.` : "";
      return reply
        .exactText(page.toString() || (offset ? "(end of file)" : "(empty file)"))
        .text(note)
        .end();
    },
  });

  tools.add("write_file", {
    description: "Create or replace a file in the sandbox. Missing folders are made.",
    input: { path, content: z.string() },
    async run({ path, content }, reply, signal) {
      await explained(tools, reply, WRITE_PROBE, files.write(path, content, { signal }));
      return reply.text(`Wrote ${Buffer.byteLength(content)} bytes.`).end();
    },
  });

  tools.add("list_files", {
    description: "List a folder of the sandbox, by name. A long list comes in parts.",
    input: { path: path.default("."), offset: offset.describe("The count of entries to skip.") },
    isReadOnly: true,
    async run({ path, offset }, reply, signal) {
      const entries = await explained(tools, reply, READ_PROBE, files.list(path, { signal }));
      const page: string[] = [];
      let left = room;
      for (const line of entries.slice(offset).map(lineOf)) {
        if ((left -= Buffer.byteLength(line) + 1) < 0 && page.length) break;
        page.push(line);
      }
      const end = offset + page.length;
      const note =
        end < entries.length ? `There are ${entries.length} entries. For more, give offset ${end}.` : "";
      return reply
        .text(page.join("\n") || "(no entries)")
        .text(note)
        .end();
    },
  });
}
