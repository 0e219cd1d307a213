import { create } from "@bufbuild/protobuf";

import { decodeName, encodeName } from "./bytes.js";
import type { Body, Call } from "./call.js";
import type { Connection } from "./connection.js";
import { refuseUnknown } from "./errors.js";
import type { TreeOptions } from "./files.js";
import { FileEventSchema } from "./generated/control_pb.js";

export interface FileEvent {
  /** A rename is a removal and a creation. `overflow` has no path, and says that events were lost. */
  kind: "created" | "modified" | "attributes" | "removed" | "overflow";
  /** From the watched folder. */
  path: string;
  isFolder: boolean;
}

const OVERFLOW: Body = { case: "fileEvent", value: create(FileEventSchema, { kind: "overflow" }) };

/** The changes to a folder, for `for await`. Leaving the loop ends the watch. */
export class Watcher implements AsyncIterable<FileEvent>, Disposable {
  readonly #call: Call;
  #isClosed = false;

  private constructor(call: Call) {
    this.#call = call;
  }

  /** @internal */
  static async open(connection: Connection, path: string, options: TreeOptions): Promise<Watcher> {
    const { recursive, signal, ...unknown } = options;
    refuseUnknown(unknown);
    const value = { path: encodeName(path), recursive };
    const call = await connection.open({ case: "watchFolder", value }, { path, signal, overflow: OVERFLOW });
    await call.next();
    return new Watcher(call);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<FileEvent, void> {
    try {
      for await (const response of this.#call) {
        if (response.case !== "fileEvent") continue;
        const { kind, path, isFolder } = response.value;
        yield { kind: kind as FileEvent["kind"], path: decodeName(path), isFolder };
      }
    } catch (error) {
      if (!this.#isClosed) throw error;
    } finally {
      this.close();
    }
  }

  /** Ends the watch, and any loop over it. */
  close(): void {
    this.#isClosed = true;
    this.#call.giveUp();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
