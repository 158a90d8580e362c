/** What a person is told to do about a rollout that has failed. */

import type { LeaseView } from "../model/ports.ts";
import { listOf, shellWord } from "../model/text.ts";
import type { Brake } from "./brake.ts";
import { rolloutStoppedBy } from "./brake.ts";
import { areAllAmong, buildsText } from "./build.ts";
import type { BuildChange, RolloutRecord } from "./rollout-record.ts";
import { isWithinGroup, ROLLOUTS } from "./rollout-record.ts";

type Failure = BuildChange & Pick<Brake, "group" | "holds" | "staysOpen">;

export interface WayBack {
  /** A command, where one does it all. */
  next: string;
  /** A clause that includes `next`. */
  text: string;
}

export function overruleCommand({ group }: Pick<Brake, "group">): string {
  return `lastcall resume --brake ${shellWord(group)}`;
}

export function rollbackCommand(groupName: string): string {
  return `lastcall refresh ${shellWord(groupName)} --rollback`;
}

/** `cause` is the rollout's, if that is still known. */
export function wayBackFrom(failure: Failure, cause: RolloutRecord["cause"] | undefined): WayBack {
  const { group, holds, staysOpen, from, to = [], back = from } = failure;
  const name = shellWord(group);
  if (!isWithinGroup(failure)) {
    const lowering = staysOpen ? `, with the pods kept off ${group}` : ` and scale ${group} to zero`;
    const next =
      cause === "cutover"
        ? "repeat the lastcall cutover command with --abort"
        : `raise ${listOf(holds)} again${lowering}`;
    return { next, text: `to go back, ${next}` };
  }
  const abort = cause === "rotate" ? [`lastcall rotate --group ${name} --abort`] : [];
  if (back !== undefined && areAllAmong(back, to)) {
    const [next = `lastcall refresh ${name} --cancel`] = abort;
    const text = `the build has not changed, so run ${next}, mend what its nodes fetch as they boot, and run lastcall refresh ${name} --replace-all`;
    return { next, text };
  }
  const next = [...abort, rollbackCommand(group)].join(" && ");
  return { next, text: `to go back${back?.length ? ` to ${buildsText(back)}` : ""}, run ${next}` };
}

export function waysOutOf(brake: Brake, cause: RolloutRecord["cause"] | undefined): string {
  return `${wayBackFrom(brake, cause).text}; to go on regardless, run ${overruleCommand(brake)}`;
}

export function joinFaultOf({ group, to }: RolloutRecord): string {
  return `replacements in ${group}${to?.length ? ` (${buildsText(to)})` : ""} keep failing to join the cluster`;
}

/** That of the rollout which the brake stopped, as far as the Lease has it. */
export function causeBehind(brake: Brake, lease: LeaseView | undefined): RolloutRecord["cause"] | undefined {
  return rolloutStoppedBy(brake, ROLLOUTS.of(lease).rollouts)?.cause;
}

/** In JSON and in metrics. */
export interface FailureSummary {
  group: string;
  from: string | null;
  to: string | null;
  next: string;
}

export function summaryOf(failure: Failure, cause: RolloutRecord["cause"] | undefined): FailureSummary {
  const { group, from, to, back = from } = failure;
  return { group, from: buildsText(back) ?? null, to: buildsText(to) ?? null, next: wayBackFrom(failure, cause).next };
}
