import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { PROJECT_ROOT } from "../lab/controller.ts";
import { Child, scratchFolder } from "../lab/support/child.ts";

const PATH = join(PROJECT_ROOT, ".github/workflows/release.yaml");
const WORKFLOW = readFileSync(PATH, "utf8");

const actionlint = (path: string) => new Child("actionlint", ["-no-color", path]).exited;

test("the release workflow passes actionlint", async () => {
  expect(await actionlint(PATH)).toMatchObject({ code: 0, stdout: "" });
});

// actionlint passes over the scripts in silence if it finds no shellcheck.
test.for([
  ["an output that no job has", "needs.package.outputs.image", "needs.package.outputs.imgae", "imgae"],
  ["an unquoted variable in a script", 'docker login "$REGISTRY"', "docker login $REGISTRY", "SC2086"],
])("actionlint finds %s", async ([, right, wrong, complaint], { onTestFinished }) => {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const broken = join(folder.path, "release.yaml");
  writeFileSync(broken, WORKFLOW.replace(right, wrong));

  expect(await actionlint(broken)).toMatchObject({ code: 1, stdout: expect.stringContaining(complaint) });
});

test("each job may write one thing at most, and every action is pinned to a commit", () => {
  const { permissions, jobs } = parse(WORKFLOW);

  expect(permissions).toEqual({});
  expect(Object.values(jobs).map((job) => job.permissions)).toEqual([
    { contents: "read" },
    { contents: "read", packages: "write" },
    { contents: "write" },
  ]);
  for (const [, action] of WORKFLOW.matchAll(/uses: (\S+)/g)) expect(action).toMatch(/@[0-9a-f]{40}$/);
});
