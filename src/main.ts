#!/usr/bin/env node
// Nothing is imported ahead of this check: on an older Node, an import would fail first, and say less.
const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
if (major < 22 || (major === 22 && minor < 19)) {
  console.error(`lastcall: Node 22.19 or later is needed, and this is ${process.versions.node}`);
  process.exit(1);
}

const { runProcess } = await import("./commands/cli/program.ts");
// Open connections would keep the process alive.
process.exit(await runProcess(process.argv.slice(2), process.env));

export {};
