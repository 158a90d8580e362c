/** Something that would block or hurt, found ahead of time by a rollout's plan or by `doctor`. */
export interface Finding {
  severity: "blocker" | "warning";
  /** Stable, for programs. */
  code: string;
  text: string;
  fix: string;
}

export function blocker(code: string, text: string, fix: string): Finding {
  return { severity: "blocker", code, text, fix };
}

export function warning(code: string, text: string, fix: string): Finding {
  return { severity: "warning", code, text, fix };
}

export function hasBlocker(findings: readonly Finding[]): boolean {
  return findings.some(({ severity }) => severity === "blocker");
}

/** Blockers first, each said once. */
export function tidy(findings: readonly Finding[]): Finding[] {
  const unique = [...new Map(findings.map((finding) => [finding.text, finding])).values()];
  return unique.sort((a, b) => a.severity.localeCompare(b.severity));
}
