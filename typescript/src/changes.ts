// The changes to a workspace: listing them, writing them as a patch, and applying them.
import { ByteJoiner, decodeName, encodeNames } from "./bytes.js";
import type { RequestOf } from "./call.js";
import type { Connection } from "./connection.js";
import { refuseUnknown, TooLarge } from "./errors.js";
import type * as proto from "./generated/control_pb.js";
import { parseSize, type Size } from "./quantities.js";
import type { Abortable } from "./waiting.js";

/** The host's paths. A relative one starts at the workspace. */
export type Paths = string | readonly string[];

interface Selection extends Abortable {
  /** Only the changes at or below these. An empty array selects nothing. */
  paths?: Paths;
  /** Also `.git`, what git ignores and a `rootfs`. */
  all?: boolean;
}

interface Comparison extends Selection {
  /** Compare with that snapshot, and not with the host. */
  since?: string;
}

export interface DiffOptions extends Comparison {
  /** Count the lines of each change. */
  stat?: boolean;
}

export interface PatchOptions extends Comparison {
  limit?: Size;
}

export interface ApplyOptions extends Selection {
  overwrite?: boolean;
  allowRisky?: Paths;
  /** Globs as in .gitignore. What matches stays in the sandbox. */
  exclude?: Paths;
}

/** A line of `trapbox diff`. */
export interface Change {
  /** `A`, `M` or `D`. */
  status: string;
  /** The host's. */
  path: string;
  type: string;
  group: string;
  risk: string | null;
  newExecutable: boolean;
  conflict: boolean;
  neverApplied: string | null;
  /** These three are null without `stat`. */
  linesAdded: number | null;
  linesRemoved: number | null;
  binary: boolean | null;
}

/** The counts of changes that only `all` covers. `message` also names what no diff lists. */
export interface NotListed {
  git: number;
  ignored: number;
  rootfs: number;
  message: string;
}

interface Report {
  /** Null if nothing was left out. */
  notListed: NotListed | null;
}

export type Changes = Change[] & Report;

export interface Patch extends Report {
  text: string;
  /** For `git apply`. They are exact, also where a file is not UTF-8. */
  bytes: Buffer;
}

export interface Applied extends Report {
  count: number;
}

const MAX_CHANGES = 500_000;
const MAX_PATCH = "256M";

/** @internal */
export function checkedTag(tag: string): string {
  if (typeof tag !== "string" || !tag || tag.includes("\0")) {
    throw new TypeError(`${JSON.stringify(tag)} cannot name a snapshot`);
  }
  return tag;
}

function notListedOf(left: proto.NotListed | undefined): NotListed | null {
  if (!left?.message) return null;
  return {
    git: Number(left.git),
    ignored: Number(left.ignored),
    rootfs: Number(left.rootfs),
    message: left.message,
  };
}

function changeOf(change: proto.Change, isCounted: boolean): Change {
  return {
    status: change.status,
    path: decodeName(change.path),
    type: change.type,
    group: change.group,
    risk: change.risk || null,
    newExecutable: change.newExecutable,
    conflict: change.conflict,
    neverApplied: change.neverApplied || null,
    linesAdded: isCounted ? Number(change.linesAdded) : null,
    linesRemoved: isCounted ? Number(change.linesRemoved) : null,
    binary: isCounted ? change.binary : null,
  };
}

/** A filter that let nothing through must not come to mean everything. */
function selectsNothing({ paths }: Selection): boolean {
  return paths !== undefined && !encodeNames(paths).length;
}

function diffOf({ paths, all, since, signal, ...unknown }: Comparison): RequestOf<"diff"> {
  refuseUnknown(unknown);
  return { paths: encodeNames(paths), all, since: since === undefined ? "" : checkedTag(since) };
}

/** @internal */
export async function diff(
  connection: Connection,
  { stat = false, ...options }: DiffOptions,
): Promise<Changes> {
  const value = { ...diffOf(options), stat };
  const changes: Changes = Object.assign([], { notListed: null });
  if (selectsNothing(options)) return changes;
  for await (const response of await connection.open({ case: "diff", value }, { signal: options.signal })) {
    if (response.case !== "changes") continue;
    for (const change of response.value.changes) changes.push(changeOf(change, stat));
    changes.notListed = notListedOf(response.value.notListed);
    if (changes.length > MAX_CHANGES) throw new TooLarge(`there are more than ${MAX_CHANGES} changes`);
  }
  return changes;
}

/** @internal */
export async function patch(connection: Connection, { limit, ...options }: PatchOptions): Promise<Patch> {
  const most = parseSize(limit ?? MAX_PATCH, "limit");
  const value = { ...diffOf(options), patch: true };
  const how = { signal: options.signal, outputAllowed: Infinity };
  const data = new ByteJoiner();
  let notListed: NotListed | null = null;
  for await (const response of selectsNothing(options)
    ? []
    : await connection.open({ case: "diff", value }, how)) {
    if (response.case === "changes") notListed = notListedOf(response.value.notListed);
    if (response.case === "output" && data.add(response.value.data).length > most) {
      throw new TooLarge(`the patch has more than ${most} bytes`);
    }
  }
  return { text: data.bytes.toString(), bytes: data.bytes, notListed };
}

/** @internal */
export async function apply(connection: Connection, options: ApplyOptions): Promise<Applied> {
  const { paths, all, overwrite, allowRisky, exclude, signal, ...unknown } = options;
  refuseUnknown(unknown);
  if (selectsNothing(options)) return { count: 0, notListed: null };
  const value = {
    paths: encodeNames(paths),
    all,
    overwrite,
    allowRisky: encodeNames(allowRisky),
    exclude: encodeNames(exclude),
  };
  const applied = await connection.ask({ case: "apply", value }, "applied", { signal });
  return { count: Number(applied.count), notListed: notListedOf(applied.notListed) };
}
