import type { Lab } from "../../lab/lab.ts";
import type { Env } from "../../lab/support/child.ts";

/** Runs a command with `--output json`, and returns its document with the exit code added. */
export async function documentOf(lab: Lab, args: string[], env?: Env) {
  const { code, stdout, stderr } = await lab.lastcall([...args, "--output", "json"], env).exited;
  if (stdout === "") throw new Error(`lastcall ${args.join(" ")} printed no document: ${stderr}`);
  return { exitCode: code, ...JSON.parse(stdout) };
}

/** What `doctor` finds, by code. */
export async function examine(lab: Lab, flags: string[] = [], env?: Env) {
  const { exitCode, checks } = await documentOf(lab, ["doctor", ...flags], env);
  const findings = checks.flatMap((check) => check.findings);
  return { exitCode, found: Object.fromEntries(findings.map((finding) => [finding.code, finding])) };
}

export const writesToAws = (lab: Lab) =>
  lab.cloud.calls.map(({ action }) => action).filter((action) => !/^(Describe|Get)/.test(action));
