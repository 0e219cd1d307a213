// The command line of trapbox-mcp. It is the only place where the policy comes from.
import { parseArgs } from "node:util";

import { POLICY_FLAGS } from "../generated/policy.js";
import { parseSize } from "../quantities.js";
import { type SandboxOptions, timeoutOf } from "../settings.js";

export const USAGE = `usage: trapbox-mcp [OPTION...]

Serve one sandbox to an agent, as an MCP server on stdin and stdout. Unless options say otherwise,
it has an empty /work, no network, 512M of memory, 256M of disk and 64 pids.

  --workspace DIR     Give it a private copy of DIR
  --keep NAME         Keep its changes, for trapbox diff NAME and trapbox apply NAME
  --timeout TIME      The most that one command or cell may take (60s)
  --lifetime TIME     End the sandbox after this long
  --policy FILE       Start from a policy file
  --python PROGRAM    The guest's interpreter for Python cells (python3)
  --preload MODULE    Import it whenever Python starts
  --connect ID        Serve a sandbox that is running, in place of a new one
  --max-text SIZE     The most text in one result (32K)
  --max-images SIZE   The most that the images in one result may add up to (3M)
  --help, --version

It also takes the options that set a policy in trapbox run --help, such as --image, --ro and --allow-net.
`;

export interface Bounds {
  /** In bytes. */
  text: number;
  images: number;
  /** In milliseconds, for one command or cell. */
  timeout: number;
}

export interface Options {
  help: boolean;
  version: boolean;
  connect: string | undefined;
  sandbox: SandboxOptions;
  bounds: Bounds;
}

const LEAST_TEXT = 1024;
const SHORT_FLAGS = {
  workdir: { ...POLICY_FLAGS.workdir, short: "w" },
  env: { ...POLICY_FLAGS.env, short: "e" },
  user: { ...POLICY_FLAGS.user, short: "u" },
  quiet: { ...POLICY_FLAGS.quiet, short: "q" },
} as const;
const OWN_FLAGS = {
  lifetime: { type: "string" },
  policy: { type: "string" },
  python: { type: "string" },
  preload: { type: "string", multiple: true },
  connect: { type: "string" },
  "max-text": { type: "string", default: "32K" },
  "max-images": { type: "string", default: "3M" },
  help: { type: "boolean", short: "h", default: false },
  version: { type: "boolean", default: false },
} as const;

function camelCase(flag: string): string {
  return flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({ args, options: { ...POLICY_FLAGS, ...SHORT_FLAGS, ...OWN_FLAGS } });
  const { help, version, connect, "max-text": maxText, "max-images": maxImages, ...flags } = values;
  const ignored = Object.keys(flags).find((flag) => flag !== "timeout" && flag !== "quiet");
  if (connect !== undefined && ignored) {
    throw new TypeError(`--${ignored} cannot go with --connect: that sandbox has its policy already`);
  }
  // The server checks the values, as it does those of a policy file.
  const sandbox: SandboxOptions = Object.fromEntries(
    Object.entries(flags).map(([flag, value]) => [camelCase(flag), value]),
  );
  const text = parseSize(maxText, "--max-text");
  if (text < LEAST_TEXT) throw new RangeError("--max-text must be at least 1K");
  const bounds = { text, images: parseSize(maxImages, "--max-images"), timeout: timeoutOf(sandbox) };
  return { help, version, connect, sandbox, bounds };
}
