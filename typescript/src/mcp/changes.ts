// The tools that show and undo changes. None of them writes to the host.
import { isAbsolute, relative } from "node:path";

import { z } from "zod";

import type { Change } from "../changes.js";
import { TooLarge } from "../errors.js";
import { quoted } from "./reply.js";
import type { Toolbox } from "./toolbox.js";

const MAX_PATCH = "16M";

function lineOf({ status, path, risk, conflict }: Change, workdir: string): string {
  const below = relative(workdir, path);
  const name = isAbsolute(path) && /^\.\.($|\/)/.test(below) ? path : below;
  const remarks = [risk && `risky: ${risk}`, conflict && "the user's copy has changed too"].filter(Boolean);
  return `${status} ${quoted(name)}${remarks.length ? ` (${remarks.join("; ")})` : ""}`;
}

export function addChangeTools(tools: Toolbox): void {
  const { box } = tools;

  tools.add("diff", {
    description:
      "Show how the workspace differs from the user's own files, as a list and a patch. " +
      "The changes stay in the sandbox: only the user can apply them.",
    input: {
      paths: z.array(z.string()).optional().describe("Only the changes at or below these."),
      since: z.string().optional().describe("The tag of a snapshot to compare with instead."),
    },
    isReadOnly: true,
    async run({ paths, since }, reply, signal) {
      const wanted = { paths: paths?.length ? paths : undefined, since, signal };
      const changes = await box.diff(wanted);
      reply.text(changes.map((change) => lineOf(change, box.workdir)).join("\n") || "No changes.");
      try {
        if (changes.length) reply.text((await box.patch({ ...wanted, limit: MAX_PATCH })).text);
      } catch (error) {
        if (!(error instanceof TooLarge)) throw error;
        reply.text("The patch is too large to show: give some paths.");
      }
      return reply.text(changes.notListed?.message ?? "").end();
    },
  });

  tools.add("snapshot", {
    description:
      "Save the sandbox's files, and get a tag for restore. Processes and variables are not saved.",
    input: {
      tag: z.string().optional().describe("Letters, digits, '_', '.' and '-'. By default one is chosen."),
    },
    async run({ tag }, reply, signal) {
      return reply.text(await box.snapshot(tag, { signal })).end();
    },
  });

  tools.add("restore", {
    description:
      "Put the sandbox's files back as they were at a snapshot. Processes and variables stay as they are.",
    input: { tag: z.string() },
    async run({ tag }, reply, signal) {
      const tags = await box.snapshots({ signal });
      if (!tags.includes(tag))
        throw new Error(`there is no such snapshot; the tags are ${JSON.stringify(tags)}`);
      await box.restore(tag, { signal });
      return reply.text(`Restored ${tag}.`).end();
    },
  });
}
