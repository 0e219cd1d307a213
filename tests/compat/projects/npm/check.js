const assert = require("node:assert");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const test = require("node:test");
const shout = require("shout");

test("serves", async () => {
  const server = http.createServer((request, response) => response.end(shout(request.url)));
  await once(server.listen(0), "listening");
  const response = await fetch(`http://localhost:${server.address().port}/path`);
  assert.equal(await response.text(), "/PATH");
  server.closeAllConnections();
  server.close();
});

test("watches", async () => {
  const watcher = fs.watch(".");
  await Promise.all([once(watcher, "change"), fs.promises.copyFile("check.js", "copy.js")]);
  watcher.close();
});

test("spawns", () => assert.equal(execFileSync("cat", { input: "text" }), "text"));
