import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { PROJECT_ROOT } from "../../lab/controller.ts";
import { Child, type Env } from "../../lab/support/child.ts";

export async function output(program: string, args: string[], env: Env = {}): Promise<string> {
  const { code, stdout, stderr } = await new Child(program, args, env).exited;
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} failed:\n${stdout}${stderr}`);
  return stdout.trim();
}

/** For programs that conda-forge lacks. Without one the test is skipped, except in CI, where it fails. */
export function needs(program: string, debianPackage: string, skip: TestContext["skip"]) {
  if (spawnSync(program, ["--version"]).status === 0) return;
  const reason = `${program} is not installed (Debian has it in the package ${debianPackage})`;
  if (process.env.CI) throw new Error(reason);
  console.warn(`skipped: ${reason}`);
  skip(reason);
}

/** The project as a fresh clone would have it, with uncommitted changes. Building there leaves the lab's `dist` alone. */
export function copyProject(to: string): string {
  const listing = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: PROJECT_ROOT,
    encoding: "utf8",
  });
  for (const file of listing.split("\0").filter((name) => name && existsSync(join(PROJECT_ROOT, name)))) {
    cpSync(join(PROJECT_ROOT, file), join(to, file));
  }
  return to;
}
