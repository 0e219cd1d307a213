// Uploads and downloads. A server on this machine copies folders and large files itself; the rest passes through here.
import { randomBytes } from "node:crypto";
import { lstat, open, realpath, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { getSystemErrorMap } from "node:util";

import { decodeName, encodeName } from "./bytes.js";
import { INPUT_CHUNK, type RequestOf } from "./call.js";
import { asError, FileError, refuseUnknown, TrapboxError } from "./errors.js";
import type { Files } from "./files.js";
import { limitField, parseSize, type Size } from "./quantities.js";
import type { Session } from "./session.js";
import { listOf } from "./settings.js";
import { ignore } from "./transport.js";
import type { Abortable } from "./waiting.js";

export interface DownloadOptions extends Abortable {
  /** For all files together. By default 4G. */
  limit?: Size;
  /** Local paths at and below which a folder may have files that the host would run unasked. */
  allowRisky?: readonly string[];
}

const LARGE_BYTES = 4 << 20;
const LEFT_TO_STREAMING = new Set(["EACCES", "EPERM", "ENOENT"]);

async function realPath(local: string): Promise<string> {
  return decodeName(await realpath(encodeName(local), "buffer"));
}

/** @internal Between one path of the sandbox and a local one. */
export class Copy {
  constructor(
    private readonly session: Session,
    private readonly files: Files,
    private readonly path: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async from(source: string): Promise<void> {
    const { files, path, signal } = this;
    const file = await open(encodeName(source));
    try {
      const status = await file.stat();
      const mode = status.mode & 0o100 ? 0o755 : 0o644;
      if (status.isDirectory()) {
        await this.#byServer(`${resolve(source)}/`, {}); // the slash has a link to it followed
      } else if (!(
        this.#isForServer(status.size) && (await this.#triedByServer(await realPath(source), { mode }))
      )) {
        await files.write(path, file.createReadStream({ highWaterMark: INPUT_CHUNK }), { mode, signal });
      }
    } finally {
      await file.close();
    }
  }

  async to(destination: string, options: DownloadOptions): Promise<void> {
    const { limit = "4G", allowRisky = [], signal, ...unknown } = options;
    refuseUnknown(unknown);
    const { files, path } = this;
    const how = { toHost: true, maxBytes: limitField(parseSize(limit, "limit")) };
    const { type, size, mode: guests } = await files.stat(path, { signal });
    if (type === "folder") {
      const allowed = listOf(allowRisky, "allowRisky").map((each) => encodeName(resolve(each)));
      return this.#byServer(resolve(destination), { ...how, allowRisky: allowed });
    }
    const mode = (guests & 0o777) | 0o600;
    // A link there is replaced, and not followed.
    const isLink = await lstat(encodeName(destination)).then((found) => found.isSymbolicLink(), ignore);
    const folder = !isLink && this.#isForServer(size) && (await realPath(dirname(destination)).catch(ignore));
    if (folder && (await this.#triedByServer(join(folder, basename(destination)), { ...how, mode }))) return;
    const draft = encodeName(
      join(dirname(destination), `.trapbox-download-${randomBytes(6).toString("hex")}`),
    );
    try {
      await writeFile(draft, files.stream(path, { limit, signal }), { flag: "wx", mode });
      await rename(draft, encodeName(destination));
    } catch (error) {
      const { errno, syscall } = asError(error) as NodeJS.ErrnoException;
      if (!errno || !syscall) throw error;
      // Node's own would name the draft.
      throw new FileError(
        `${destination}: ${getSystemErrorMap().get(errno)?.[1] ?? syscall}`,
        -errno,
        destination,
      );
    } finally {
      await rm(draft).catch(ignore);
    }
  }

  async #byServer(local: string, how: RequestOf<"copy">): Promise<void> {
    const { session, path, signal } = this;
    if (!session.settings.server.isLocal) {
      throw new TrapboxError("a folder cannot be copied through a launcher: copy an archive of it");
    }
    const value = { ...how, path: encodeName(path), hostPath: encodeName(local) };
    const { message } = await session.connection.ask({ case: "copy", value }, "copied", { path, signal });
    if (message) process.emitWarning(message, "TrapboxWarning");
  }

  #isForServer(size: number): boolean {
    return size >= LARGE_BYTES && this.session.settings.server.isLocal;
  }

  /** After false, streaming the file gives the error, if it is not the server's own. */
  async #triedByServer(local: string, how: RequestOf<"copy">): Promise<boolean> {
    try {
      await this.#byServer(local, how);
      return true;
    } catch (error) {
      if (error instanceof FileError && LEFT_TO_STREAMING.has(error.code ?? "")) return false;
      throw error;
    }
  }
}
