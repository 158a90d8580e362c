import { expect, onTestFinished, test, vi } from "vitest";
import type { Environment } from "../../src/commands/cli/flags.ts";
import { runProgram } from "../../src/commands/cli/program.ts";
import { Terminal } from "../../src/commands/render/terminal.ts";
import { PROJECT_ROOT } from "../lab/controller.ts";
import { Child } from "../lab/support/child.ts";

/** What a command says before it would connect. With no kubeconfig, it gets no further. */
async function saidBy(line: string, environment: Environment = {}) {
  const said = vi.spyOn(console, "error").mockImplementation(() => {});
  vi.stubEnv("KUBECONFIG", "/nonexistent");
  onTestFinished(() => void vi.unstubAllEnvs().restoreAllMocks());
  await runProgram(line.split(" "), environment);
  return said.mock.calls.map(([text]) => text).filter((text) => !text.includes("cannot read the kubeconfig"));
}

test.for<[string, Environment, RegExp]>([
  ["rotate --older-than 3M", {}, /^lastcall: --older-than "3M": .*3min for minutes, or 90d for months/],
  ["rotate", { LASTCALL_OLDER_THAN: "1M" }, /^lastcall: LASTCALL_OLDER_THAN "1M": .*30d for months/],
  ["refresh a", { LASTCALL_VERSION: "0.1.0" }, /^lastcall: LASTCALL_VERSION "0.1.0": .*sets --version.*unset it/],
  ["refresh a", { LASTCALL_VERSION: "v1" }, /warning: LASTCALL_VERSION sets --version v1.*launch template/],
  ["refresh a", { LASTCALL_DRY_RUN: "1" }, /warning: LASTCALL_DRY_RUN sets --dry-run/],
  ["refresh a", { LASTCALL_DRYRUN: "1" }, /warning: LASTCALL_DRYRUN is ignored; did you mean LASTCALL_DRY_RUN\?$/],
  ["status", { LASTCALL_CLUSTER_NMAE: "a" }, /did you mean LASTCALL_CLUSTER_NAME\?$/],
])("lastcall %s with %j gets one line about what may be a mistake", async ([line, environment, expected]) => {
  expect(await saidBy(line, environment)).toEqual([expect.stringMatching(expected)]);
});

test.for<[string, Environment]>([
  ["rotate --older-than 3m --join-timeout 1H30M --room-timeout 500MS", {}],
  ["refresh a --version 7 --dry-run", { LASTCALL_VERSION: "0.1.0", LASTCALL_DRY_RUN: "1" }],
  ["refresh a", { LASTCALL_DRY_RUN: "false", LASTCALL_SETTLE: "3M", LASTCALL_PORT: "9092", LASTCALL_IMAGE: "x" }],
  ["rotate --outdated", { LASTCALL_SURGE: "off", LASTCALL_GROUPS: " " }],
])("lastcall %s with %j gets no warning", async ([line, environment]) => {
  expect(await saidBy(line, environment)).toEqual([]);
});

test.for<[string, Environment, RegExp]>([
  ["run --without-pdb keep-one", {}, /^lastcall: --without-pdb has been removed.*lastcall\/drain: best-effort/],
  ["run --without-pdb=rolling-update", {}, /--without-pdb has been removed, so leave it out/],
  ["run", { LASTCALL_WITHOUT_PDB: "keep-one" }, /LASTCALL_WITHOUT_PDB has been removed.*best-effort/],
  ["run --surge=ALL", {}, /--surge "all" has been removed; use auto$/],
  ["run", { LASTCALL_SURGE: "all" }, /LASTCALL_SURGE "all" has been removed; use auto$/],
  ["run --surge auto", { LASTCALL_SURGE: "all", LASTCALL_WITHOUT_PDB: "" }, /is required/],
  ["enroll a --retain --no-retain", {}, /opposites/],
  ["enroll a --remove --no-retain", {}, /--remove undoes everything/],
])("lastcall %s with %j is refused, with what to do instead", async ([line, environment, expected]) => {
  expect(await saidBy(line, environment)).toEqual([expect.stringMatching(expected)]);
});

test("JSON output escapes what a terminal would obey, and loses none of it", () => {
  const written = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const document = { "k\u200e": "a\u009b31m \u202eb\u2066 \u2028 \u007f \u{e0041} \\\u0085 é 日本\n" };

  new Terminal("json").result(document, () => []);

  const text = String(written.mock.lastCall?.[0]);
  written.mockRestore();
  expect(text).toMatch(/^[\n -~é日本]+$/);
  expect([JSON.parse(text), text.includes("é 日本")]).toEqual([document, true]);
});

const MAIN = `${PROJECT_ROOT}src/main.ts`;

test("output that nobody reads ends a command quietly", async () => {
  const help = new Child(process.execPath, [MAIN, "--help"]);
  help.process.stdout.destroy();

  expect(await help.exited).toMatchObject({ code: 0, stderr: "" });
});

test.runIf(process.platform === "linux")("output that cannot be saved fails the command, in one line", async () => {
  const { code, stderr } = await new Child("sh", ["-c", '"$0" "$1" --help > /dev/full', process.execPath, MAIN]).exited;

  expect([code, stderr]).toEqual([1, expect.stringMatching(/^lastcall: its output was lost: ENOSPC[^\n]*\n$/)]);
});
