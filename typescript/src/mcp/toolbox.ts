// What the tools share: the sandbox, the bounds on a result, and how a failure is told.
import { setImmediate, setTimeout } from "node:timers/promises";

import type { McpServer, ToolCallback } from "@modelcontextprotocol/sdk/server/mcp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

import { asError, SandboxEnded } from "../errors.js";
import type { Denial } from "../results.js";
import type { Sandbox } from "../sandbox.js";
import type { Bounds, Options } from "./options.js";
import { quoted, Reply } from "./reply.js";

interface Tool<Shape extends z.ZodRawShape> {
  description: string;
  input: Shape;
  isReadOnly?: boolean;
  run(input: z.infer<z.ZodObject<Shape>>, reply: Reply, signal: AbortSignal): Promise<CallToolResult>;
}

const GRACE_MS = 1500;
const MAX_DENIALS = 8;
const DENIED = "denied by the sandbox's policy, which only the user can change";

function describe({ event, target, why, allowWith }: Denial): string {
  if (event === "limit") return `it has reached the limit on ${quoted(target)}`;
  return `${event} ${quoted(target)}: ${why}${allowWith && `; the option ${allowWith} would allow it`}`;
}

export class Toolbox {
  readonly bounds: Bounds;
  readonly #open = new Set<Promise<unknown>>();

  constructor(
    private readonly server: McpServer,
    readonly box: Sandbox,
    private readonly options: Options,
  ) {
    this.bounds = options.bounds;
  }

  add<Shape extends z.ZodRawShape>(name: string, tool: Tool<Shape>): void {
    const inputSchema = z.strictObject(tool.input);
    const annotations = { readOnlyHint: tool.isReadOnly ?? false };
    const answer = async (input: z.infer<z.ZodObject<Shape>>, signal: AbortSignal) => {
      const reply = new Reply(this.bounds);
      try {
        return await tool.run(input, reply, signal);
      } catch (error) {
        const advice = error instanceof SandboxEnded ? "; only the user can start another" : "";
        return reply.text(asError(error).message + advice).end(true);
      }
    };
    const run: ToolCallback<z.ZodObject> = (input, { signal }) => {
      const call = answer(input as z.infer<z.ZodObject<Shape>>, signal);
      this.#open.add(call);
      return call.finally(() => this.#open.delete(call));
    };
    this.server.registerTool<z.ZodObject, z.ZodObject>(
      name,
      { description: tool.description, inputSchema, annotations },
      run,
    );
  }

  /** A client may close its end right after its last request, such as a write to a kept sandbox. */
  async finishCalls(): Promise<void> {
    await Promise.race([Promise.all(this.#open), setTimeout(GRACE_MS, undefined, { ref: false })]);
    await setImmediate(); // for their results to be sent
  }

  /** In seconds. An agent may shorten the limit, and not lengthen it. */
  timeout(wanted = Infinity): number {
    return Math.min(wanted, this.bounds.timeout / 1000);
  }

  /** They can reveal that a file exists on the host, so --quiet holds them back. */
  tellDenials(reply: Reply, denials: Denial[]): void {
    if (this.options.sandbox.quiet) return;
    const more = denials.length > MAX_DENIALS ? [`and ${denials.length - MAX_DENIALS} more`] : [];
    reply.text([...denials.slice(0, MAX_DENIALS).map(describe), ...more].join("\n"), DENIED);
  }
}
