// `box.files`. The supervisor resolves each path inside the sandbox, so a guest's link cannot lead to a host file.
import { constants } from "node:fs";

import { asBuffer, ByteJoiner, decodeName, encodeName } from "./bytes.js";
import { type Call, OUTPUT_WINDOW, type RequestBody, type RequestOf } from "./call.js";
import { Copy, type DownloadOptions } from "./copies.js";
import { FileError, refuseUnknown, TooLarge } from "./errors.js";
import type * as proto from "./generated/control_pb.js";
import { parseSize, type Size, UNLIMITED } from "./quantities.js";
import type { Session } from "./session.js";
import { chunksOf, feed, type Source } from "./streams.js";
import type { Abortable } from "./waiting.js";
import { Watcher } from "./watcher.js";

export interface FileInfo {
  name: string;
  type: "file" | "folder" | "symlink" | "fifo" | "socket" | "device";
  size: number;
  /** The permissions. */
  mode: number;
  modified: Date;
  linkTarget: string | null;
}

export interface WriteOptions extends Abortable {
  /** Of a new file. */
  mode?: number;
  append?: boolean;
}

export interface ReadOptions extends Abortable {
  /** TooLarge is thrown at once if there is more to read. */
  limit?: Size;
  /** The first byte to read. */
  offset?: number;
  /** Read no more than this many bytes. */
  length?: number;
}

export interface TreeOptions extends Abortable {
  recursive?: boolean;
}

const PERMISSIONS = 0o7777;
const MAX_READ = "256M";
const MAX_ENTRIES = 500_000;
const TYPES = new Map<number, FileInfo["type"]>([
  [constants.S_IFREG, "file"],
  [constants.S_IFDIR, "folder"],
  [constants.S_IFLNK, "symlink"],
  [constants.S_IFIFO, "fifo"],
  [constants.S_IFSOCK, "socket"],
]);

function fileInfoOf(info: proto.FileInfo): FileInfo {
  return {
    name: decodeName(info.name),
    type: TYPES.get(info.mode & constants.S_IFMT) ?? "device",
    size: Number(info.size),
    mode: info.mode & ~constants.S_IFMT,
    modified: new Date(Number(info.modifiedNs / 1_000_000n)),
    linkTarget: decodeName(info.linkTarget) || null,
  };
}

function countField(count: number, name: string): bigint {
  if (!Number.isSafeInteger(count) || count < 0)
    throw new RangeError(`${name}: ${count} is not a count of bytes`);
  return BigInt(count);
}

/** The guest's files, with the guest's rights. A relative path starts at `box.workdir`. */
export class Files {
  readonly #session: Session;

  /** @internal */
  constructor(session: Session) {
    this.#session = session;
  }

  /** Makes missing folders. A write that fails leaves what was there, unless it appends. */
  async write(
    path: string,
    data: Source,
    { mode, append, signal, ...unknown }: WriteOptions = {},
  ): Promise<void> {
    refuseUnknown(unknown);
    if (typeof mode === "number" && mode !== (mode & PERMISSIONS))
      throw new RangeError(`${mode} is not a mode`);
    const chunks = chunksOf(data);
    const call = await this.#open("writeFile", path, { mode, append, parents: true }, signal);
    void feed(call, chunks);
    await call.finish("done");
  }

  /** Yields a file of any size, in chunks. */
  async *stream(path: string, options: ReadOptions = {}): AsyncGenerator<Buffer, void> {
    const { offset = 0, length, limit = UNLIMITED, signal, ...unknown } = options;
    refuseUnknown(unknown);
    const most = parseSize(limit, "limit");
    const range = { offset: countField(offset, "offset"), length: countField(length ?? 0, "length") };
    if (length === 0) return;
    let taken = 0;
    for await (const response of await this.#open(
      "readFile",
      path,
      { ...range, window: OUTPUT_WINDOW },
      signal,
    )) {
      const announced = response.case === "file" ? Number(response.value.size) - offset : 0;
      if (response.case === "output") taken += response.value.data.length;
      if (Math.max(taken, Math.min(announced, length ?? Infinity)) > most) {
        throw new TooLarge(
          `${JSON.stringify(path)} has more than ${most} bytes: raise the limit, or stream it`,
        );
      }
      if (response.case === "output") yield asBuffer(response.value.data);
    }
  }

  async readBytes(path: string, options: ReadOptions = {}): Promise<Buffer> {
    const data = new ByteJoiner();
    for await (const chunk of this.stream(path, { ...options, limit: options.limit ?? MAX_READ }))
      data.add(chunk);
    return data.bytes;
  }

  /** Bytes that are not UTF-8 become U+FFFD. */
  async read(path: string, options?: ReadOptions): Promise<string> {
    return (await this.readBytes(path, options)).toString();
  }

  /** Copies a local file, or a folder with all that is in it, to the path. */
  async upload(source: string, path: string, { signal, ...unknown }: Abortable = {}): Promise<void> {
    refuseUnknown(unknown);
    await new Copy(this.#session, this, path, signal).from(source);
  }

  /** Copies a file or a folder to the local destination. A file is replaced only once all of it has come. */
  download(path: string, destination: string, options: DownloadOptions = {}): Promise<void> {
    return new Copy(this.#session, this, path, options.signal).to(destination, options);
  }

  /** The entries of a folder, by name. Links among them are not followed. */
  async list(path = ".", { signal, ...unknown }: Abortable = {}): Promise<FileInfo[]> {
    refuseUnknown(unknown);
    const entries: FileInfo[] = [];
    for await (const response of await this.#open("list", path, {}, signal)) {
      for (const entry of response.case === "listing" ? response.value.entries : [])
        entries.push(fileInfoOf(entry));
      if (entries.length > MAX_ENTRIES) {
        throw new TooLarge(`${JSON.stringify(path)} has more than ${MAX_ENTRIES} entries`);
      }
    }
    return entries.sort((one, other) => (one.name < other.name ? -1 : 1));
  }

  async stat(path: string, options: { followSymlinks?: boolean } & Abortable = {}): Promise<FileInfo> {
    const { followSymlinks = true, signal, ...unknown } = options;
    refuseUnknown(unknown);
    const call = await this.#open("stat", path, { noFollow: !followSymlinks }, signal);
    return fileInfoOf(await call.finish("file"));
  }

  async exists(path: string, options?: Abortable): Promise<boolean> {
    try {
      await this.stat(path, options);
      return true;
    } catch (error) {
      if (error instanceof FileError && (error.code === "ENOENT" || error.code === "ENOTDIR")) return false;
      throw error;
    }
  }

  /** As `mkdir -p`. */
  async makeDir(path: string, { signal, ...unknown }: Abortable = {}): Promise<void> {
    refuseUnknown(unknown);
    await (await this.#open("makeFolder", path, { parents: true }, signal)).finish("done");
  }

  /** Removes a file, a link or an empty folder; with `recursive`, any folder. */
  async remove(path: string, { recursive, signal, ...unknown }: TreeOptions = {}): Promise<void> {
    refuseUnknown(unknown);
    await (await this.#open("remove", path, { recursive }, signal)).finish("done");
  }

  async rename(path: string, newPath: string, { signal, ...unknown }: Abortable = {}): Promise<void> {
    refuseUnknown(unknown);
    await (await this.#open("rename", path, { newPath: encodeName(newPath) }, signal)).finish("done");
  }

  /** Every change to the folder after this has settled is in the watcher. */
  watch(path = ".", options: TreeOptions = {}): Promise<Watcher> {
    return Watcher.open(this.#session.connection, path, options);
  }

  #open<K extends RequestBody["case"]>(
    kind: K,
    path: string,
    fields: RequestOf<K>,
    signal?: AbortSignal,
  ): Promise<Call> {
    const request = { case: kind, value: { ...fields, path: encodeName(path) } } as RequestBody;
    return this.#session.connection.open(request, { path, signal });
  }
}
