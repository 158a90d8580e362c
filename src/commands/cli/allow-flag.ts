import { UserError } from "../../core/model/errors.ts";
import { plainText } from "../../core/model/text.ts";
import { type Flag, optional, repeatable } from "./flags.ts";
import { nearMatches } from "./near-matches.ts";
import { names } from "./values.ts";

interface FindingCodes {
  waivable: readonly string[];
  /** By code, why nothing waives it. */
  binding: ReadonlyMap<string, string>;
}

export const ROLLOUT_CODES: FindingCodes = {
  waivable: [
    ...["missing-hook", "suspended", "at-maximum", "weighted", "standby", "protected", "no-rollback", "no-node"],
    ...["budget", "overlapping-budgets", "long-grace", "nowhere-to-go", "one-zone", "single-replica", "ownerless"],
    ...["held-job", "skipped", "invalid-annotation", "too-small", "spread", "zone", "balancer"],
    ...["no-prestop", "unused-target", "own-template", "unknown-label", "outside-groups"],
    ...["managed-node-group", "outside-window", "paused"],
    ...["local-data", "below-limit", "unhealthy-pod", "unchecked"],
  ],
  binding: new Map([["no-controller", "only the controller drains nodes"]]),
};

export const GROW_CODES: FindingCodes = {
  waivable: ["not-enrolled", "wrong-cluster", "suspended", "weighted", "autoscaled", "larger"],
  binding: new Map([["at-maximum", "only --raise-max raises an ASG's maximum"]]),
};

const DOCTOR_BLOCKERS = [
  ...["no-queue", "no-groups", "wrong-target", "fleet-size", "not-enrolled", "stranger", "rbac"],
  ...["no-controller", "controller-unready", "check-failed"],
];

export const DOCTOR_CODES: FindingCodes = {
  waivable: [
    ...["no-dead-letter-queue", "dead-letter-queue", "dead-letters", "no-target", "default-result", "unclaimed-hook"],
    ...["rival-drainer", "rival-taint", "leftover-marks", "rollout-halted", "low-memory", "old-autoscaler"],
    ...["clock-skew", "invalid-tag", "brake", "no-retention", "terminates-first", "large-batch", "forced-deletion"],
    // All of these, so that one LASTCALL_ALLOW serves a pipeline that runs both doctor and a rollout.
    ...ROLLOUT_CODES.waivable,
  ],
  binding: new Map(DOCTOR_BLOCKERS.map((code) => [code, "it is a blocker, and doctor waives only warnings"])),
};

function codeOf(typed: string, { waivable, binding }: FindingCodes): string {
  const code = typed.toLowerCase().replaceAll("_", "-");
  if (waivable.includes(code)) return code;
  if (binding.has(code)) throw new UserError(`${code} cannot be waived: ${binding.get(code)}`);
  const near = nearMatches(code, waivable);
  const hint = near ? `did you mean ${near}?` : `expected one of ${waivable.toSorted().join(", ")}`;
  throw new UserError(`no finding has the code ${plainText(code, 100)}; ${hint}`);
}

export function allowFlag(
  codes: FindingCodes,
  help = "waive the plan's findings that have these codes, and no others",
): Flag<string[] | undefined> {
  const parse = (text: string): string[] => names(text).map((typed) => codeOf(typed, codes));
  return repeatable(optional("CODES", parse, help));
}
