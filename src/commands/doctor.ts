import { blocker, hasBlocker, uniqueBySeverity, waiving } from "../core/checks/findings.ts";
import { messageOf } from "../core/model/errors.ts";
import { countOf } from "../core/model/text.ts";
import { fixFor } from "./cli/advice.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import type { DoctorFlags } from "./cli/setup-flags.ts";
import { checksFor } from "./doctor/checks.ts";
import type { CheckResult } from "./doctor/result.ts";
import { findingLines, hanging, Terminal } from "./render/terminal.ts";
import { openSession } from "./session/session.ts";

export async function doctor(flags: DoctorFlags): Promise<ExitCode> {
  const session = await openSession(flags, "optional");
  const checks = await Promise.all(
    Object.entries(checksFor(flags, session)).map(async ([name, check]) => {
      const { summary, findings } = await check().catch((error: unknown): CheckResult => {
        return {
          summary: "",
          findings: [
            blocker("check-failed", messageOf(error), fixFor(error) ?? "fix that, and run lastcall doctor again"),
          ],
        };
      });
      return {
        name,
        ok: findings.length === 0,
        summary: findings.length === 0 ? summary : null,
        findings: uniqueBySeverity(
          findings.flatMap((each) => (each.severity === "warning" ? waiving([each], flags.allow) : each)),
        ),
      };
    }),
  );
  const findings = uniqueBySeverity(checks.flatMap((check) => check.findings));
  const blockers = findings.filter(({ severity }) => severity === "blocker").length;
  const warnings = findings.filter(({ severity, waived }) => severity === "warning" && !waived).length;
  new Terminal(flags.output).result({ cluster: session.clusterName, ok: blockers === 0, checks }, () => [
    ...checks.map(({ name, summary }) =>
      hanging(`${summary ? "ok" : "--"}  ${name.padEnd(12)}`, summary ?? "see below", summary ? "green" : "yellow"),
    ),
    "",
    ...(findings.length > 0
      ? [...findingLines(findings), "", `${countOf(blockers, "blocker")}, ${countOf(warnings, "warning")}.`]
      : ["All is well."]),
  ]);
  return hasBlocker(findings) ? EXIT.blocked : EXIT.ok;
}
