import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { copyProject } from "../../e2e/support/programs.ts";
import { PROJECT_ROOT } from "../../lab/controller.ts";
import { Child, type Env } from "../../lab/support/child.ts";

export const readProjectFile = (path: string) => readFileSync(join(PROJECT_ROOT, path), "utf8");

export const VERSION: string = JSON.parse(readProjectFile("package.json")).version;
export const WORKFLOW = parse(readProjectFile(".github/workflows/release.yaml"));
export const IMAGE = "registry.example/some-owner/last.call";

/** A fresh clone in `folder`, as the workflow has it after `npm ci`. */
export function checkOut(folder: string) {
  const project = copyProject(join(folder, "project"));
  symlinkSync(join(PROJECT_ROOT, "node_modules"), join(project, "node_modules"));
  return project;
}

/** Runs the workflow's own packaging step, with the variables that a runner would set. */
export async function packageRelease(project: string, env: Env = {}) {
  const { run } = WORKFLOW.jobs.package.steps.find(({ id }) => id === "package");
  const outputPath = join(project, "step-output");
  const { code, stderr } = await new Child("bash", ["-ec", `cd "$0"; ${run}`, project], {
    HOME: join(project, ".."),
    npm_config_update_notifier: "false",
    GITHUB_REF_NAME: `v${VERSION}`,
    GITHUB_REPOSITORY: "Some-Owner/Last.Call",
    GITHUB_OUTPUT: outputPath,
    REGISTRY: " https://Registry.example/ ",
    ...env,
  }).exited;
  const lines = readFileSync(outputPath, "utf8").split("\n").filter(Boolean);
  const files = join(project, "release");
  const outputs = Object.fromEntries(lines.map((line) => line.split("=")));
  return { code, stderr, outputs, files, chart: join(files, `lastcall-chart-${VERSION}.tgz`) };
}
