// The tools that run something.
import { basename } from "node:path";

import { z } from "zod";

import { LANGUAGES } from "../cells.js";
import type { CommandResult, Denial, Execution, Outcome, Result } from "../results.js";
import type { Reply } from "./reply.js";
import type { Toolbox } from "./toolbox.js";

const INCOMPLETE = "Not all of the output was kept.";
const STATE_LOST = "The interpreter has been replaced, so the variables of earlier cells are gone.";

function lines(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join("\n");
}

function tellOutput(reply: Reply, { stdout, stderr }: Outcome): void {
  reply.text(stdout).text(stderr, "stderr");
}

/** Programs try many paths as a matter of course. After a success, only those that the output names matter. */
function notableDenials({ ok, reason, denials }: CommandResult | Execution, output: string): Denial[] {
  return denials.filter(({ event, target }) => {
    if (event === "limit") return target !== reason; // the verdict has it
    return !ok || (event !== "open" && event !== "change") || output.includes(basename(target));
  });
}

/** Adds the result's image and document. Gives what it has to say as text. */
function show(reply: Reply, result: Result): string | null {
  const { png, jpeg, html, svg } = result;
  if (png) reply.image(png, "image/png");
  else if (jpeg) reply.image(jpeg, "image/jpeg");
  else if (svg) reply.document(svg, "image/svg+xml");
  if (html) reply.document(html, "text/html");
  const json = result.forms.get("application/json");
  return result.markdown ?? (json ? Buffer.from(json).toString() : (result.latex ?? result.text));
}

export function addRunningTools(tools: Toolbox): void {
  const limit = Number.isFinite(tools.timeout()) ? ` At most ${tools.timeout()}, which is the default.` : "";
  const timeout = z.number().positive().optional().describe(`In seconds.${limit}`);

  tools.add("run_command", {
    description:
      "Run a command with sh -c in the sandbox, and get its output. Each call has a new shell, but files last. " +
      "To leave a server running, end it with `>log 2>&1 &`. Of long output you get the start and the end.",
    input: {
      command: z.string(),
      cwd: z.string().optional().describe("The folder to start in."),
      stdin: z.string().optional().describe("The command's input. By default it is empty."),
      timeout,
    },
    async run({ command, cwd, stdin, timeout: wanted }, reply, signal) {
      const done = await tools.box.commands.run(command, {
        cwd,
        stdin,
        timeout: tools.timeout(wanted),
        signal,
      });
      const cause = done.reason === "exited" ? "" : ` (${done.reason})`;
      tellOutput(reply, done);
      reply.text(
        lines(
          !done.ok && `exit code ${done.exitCode}${cause}`,
          done.message || (done.truncated && INCOMPLETE),
        ),
      );
      tools.tellDenials(reply, notableDenials(done, done.stdout + done.stderr));
      return reply.end(!done.ok);
    },
  });

  tools.add("run_code", {
    description:
      "Run code in the sandbox, as a notebook runs a cell. Variables last from call to call, in each language. " +
      "You get what it prints, the value of its last expression, and what it displays. Plots come back as images.",
    input: { code: z.string(), language: z.enum(LANGUAGES).default("python"), timeout },
    async run({ code, language, timeout: wanted }, reply, signal) {
      const done = await tools.box.runCode(code, { language, timeout: tools.timeout(wanted), signal });
      const { error } = done;
      const summary = error && `${error.name}: ${error.value}`;
      tellOutput(reply, done);
      reply.text(done.results.flatMap((result) => show(reply, result) ?? []).join("\n"));
      reply.text(lines(error?.traceback, summary && !error.traceback.includes(summary) && summary), "error");
      const stopped = done.reason !== "finished" && `The cell was stopped (${done.reason}).`;
      reply.text(lines(stopped, done.stateLost && STATE_LOST, done.truncated && INCOMPLETE));
      tools.tellDenials(reply, notableDenials(done, done.stdout + done.stderr + (done.text ?? "")));
      return reply.end(!done.ok);
    },
  });
}
