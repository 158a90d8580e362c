/** Something that would block or hurt, found ahead of time by a rollout's plan or by `doctor`. */
export interface Finding {
  severity: "blocker" | "warning";
  /** Stable, for programs. */
  code: string;
  text: string;
  fix: string;
  /** Every app that it is about, where the text has room for only a few. */
  apps?: string[];
  /** The operator named its code in `--allow`, so it stops nothing. */
  waived?: true;
}

export function blocker(code: string, text: string, fix: string): Finding {
  return { severity: "blocker", code, text, fix };
}

export function warning(code: string, text: string, fix: string): Finding {
  return { severity: "warning", code, text, fix };
}

export function blockersAmong(findings: readonly Finding[]): Finding[] {
  return findings.filter(({ severity, waived }) => severity === "blocker" && !waived);
}

export function hasBlocker(findings: readonly Finding[]): boolean {
  return blockersAmong(findings).length > 0;
}

export function waiving(findings: readonly Finding[], codes: readonly string[] = []): Finding[] {
  return findings.map((finding) => (codes.includes(finding.code) ? { ...finding, waived: true } : finding));
}

/** Blockers first, each said once. */
export function uniqueBySeverity(findings: readonly Finding[]): Finding[] {
  const unique = [...new Map(findings.map((finding) => [finding.text, finding])).values()];
  return unique.sort((a, b) => a.severity.localeCompare(b.severity));
}
