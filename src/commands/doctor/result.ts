import type { Finding } from "../../core/checks/findings.ts";

/** `summary` is said when there are no findings. */
export type CheckResult = { summary: string; findings: Finding[] };
