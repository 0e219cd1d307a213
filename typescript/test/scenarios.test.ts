// Runs tests/scenarios/scenarios.yaml, whose top explains it, through this package.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { parse } from "yaml";

import { Sandbox, type Watcher } from "../src/index.js";
import { CHECKOUT, closedLater, isolated, plant, start } from "./support.js";

type Fields = Record<string, unknown>;

interface Step {
  call?: string;
  get?: string;
  args?: unknown[];
  with?: Fields;
  as?: string;
  gives?: unknown;
  fails?: string;
}

interface Scenario {
  name: string;
  host?: Record<string, string>;
  sandbox?: Fields;
  steps: Step[];
}

const host = {
  read: (path: string) => readFileSync(path, "utf8"),
  next: async (watcher: Watcher) => (await watcher[Symbol.asyncIterator]().next()).value,
};

function camelCase(name: string): string {
  return name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}

function optionsOf(keywords: Fields = {}): Fields {
  return Object.fromEntries(Object.entries(keywords).map(([name, value]) => [camelCase(name), value]));
}

function field(value: unknown, name: string): unknown {
  return (value as Fields)[camelCase(name)];
}

function filled(names: Fields, value: unknown): unknown {
  if (typeof value === "string" && value.startsWith("$"))
    return value.slice(1).split(".").reduce(field, names);
  if (Array.isArray(value)) return value.map((each) => filled(names, each));
  if (typeof value !== "object" || !value) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, filled(names, each)]));
}

function check(actual: unknown, wanted: unknown): void {
  if (typeof wanted !== "object" || !wanted) {
    assert.equal(actual, wanted);
  } else if ("matches" in wanted) {
    assert.match(
      Buffer.isBuffer(actual) ? actual.toString("latin1") : (actual as string),
      RegExp(wanted.matches as string),
    );
  } else {
    if (Array.isArray(wanted)) assert.equal(field(actual, "length"), wanted.length, JSON.stringify(actual));
    for (const [name, each] of Object.entries(wanted)) check(field(actual, name), each);
  }
}

async function take(names: Fields, step: Step): Promise<unknown> {
  const path = (step.get ?? step.call ?? "").split(".");
  const found = path.reduce(field, names);
  if (step.get) return found;
  const args = step.args ?? [];
  // Options come after the arguments that a method may have.
  const leading = path.at(-1) === "fork" ? [args[0]] : args;
  const all = step.with ? [...leading, optionsOf(step.with)] : args;
  return (await Reflect.apply(
    found as () => unknown,
    path.slice(0, -1).reduce(field, names),
    all,
  )) as unknown;
}

async function play(names: Fields, step: Step): Promise<void> {
  const { fails } = step;
  if (fails) {
    return assert.rejects(take(names, step), (error: NodeJS.ErrnoException) =>
      [error.name, error.code].includes(fails),
    );
  }
  const result = (names[step.as ?? "last"] = await take(names, step));
  if (result instanceof Sandbox) closedLater(result);
  if ("gives" in step) check(result, step.gives);
}

const table = readFileSync(join(CHECKOUT, "tests/scenarios/scenarios.yaml"), "utf8");
for (const scenario of parse(table) as Scenario[]) {
  isolated(scenario.name, async () => {
    plant(scenario.host ?? {});
    const names: Fields = { Sandbox, host, box: await start(optionsOf(scenario.sandbox)) };
    for (const step of scenario.steps) {
      await play(names, filled(names, step) as Step).catch((cause: unknown) => {
        throw new Error(`at ${JSON.stringify(step)}: ${String(cause)}`, { cause });
      });
    }
  });
}
