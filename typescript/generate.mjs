// Makes src/generated/ from proto/control.proto and the schema of policies. `npm run build` runs this.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";

import { compile } from "json-schema-to-typescript";

const folder = "src/generated";
mkdirSync(folder, { recursive: true });

execFileSync("protoc", [
  "--plugin=node_modules/.bin/protoc-gen-es",
  "--proto_path=../proto",
  `--es_out=target=ts,import_extension=js:${folder}`,
  "control.proto",
]);

const schema = JSON.parse(readFileSync("../docs/reference/policy.schema.json", "utf8"));
const keys = Object.entries(schema.properties).filter(([key]) => key !== "$schema");

const camelCase = (key) => key.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
const properties = Object.fromEntries(keys.map(([key, value]) => [camelCase(key), value]));
const policy = await compile({ ...schema, title: "Policy", properties }, "Policy", { format: false });

const flag = ({ type, anyOf = [] }) => ({
  type: type === "boolean" ? "boolean" : "string",
  multiple: anyOf.some((form) => form.type === "array"),
});
const flags = Object.fromEntries(keys.map(([key, value]) => [key, flag(value)]));

writeFileSync(
  `${folder}/policy.ts`,
  `${policy}
/** The same keys, as the options of node:util's parseArgs. */
export const POLICY_FLAGS = ${JSON.stringify(flags, null, 2)} as const;
`,
);
