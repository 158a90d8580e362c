/** The settings of an ASG that limit what somebody else's rollout can do. A hook delays a termination, and cannot take it back. */
import { type HealthyRange, launchesFirst } from "../model/fleet.ts";
import { countOf, listOf, shellWord } from "../model/text.ts";
import type { GroupSurvey } from "../rollout/snapshot.ts";
import { type Finding, warning } from "./findings.ts";
import { isEnrolled } from "./preflight-groups.ts";

const LARGEST_BATCH_PERCENT = 25;
const ADVISED_POLICY = "--instance-maintenance-policy MinHealthyPercentage=100,MaxHealthyPercentage=110";
const ADVISED_PREFERENCES = "min_healthy_percentage = 100 and max_healthy_percentage = 110";

function updateCommand(names: readonly string[], setting: string): string {
  const update = (name: string): string =>
    `aws autoscaling update-auto-scaling-group --auto-scaling-group-name ${name} ${setting}`;
  const words = names.map(shellWord).join(" ");
  return names.length === 1 ? update(words) : `for group in ${words}; do ${update('"$group"')}; done`;
}

function namesOf(groups: readonly GroupSurvey[]): string[] {
  return groups.map(({ group }) => group.name);
}

function batchOf({ min, max = 100 }: HealthyRange, desired: number): number {
  return Math.floor((desired * max) / 100) - Math.ceil((desired * min) / 100);
}

/** A refresh's own preferences outrank the ASG's policy, and Terraform always sends some. */
function rangeFindings({ group, refresh }: GroupSurvey): Finding[] {
  const { name, desired, maintenancePolicy } = group;
  const used = refresh?.healthyRange;
  const fixRefresh = `where the refresh is started, set ${ADVISED_PREFERENCES}, as Terraform calls them`;
  const isLarge = (range: HealthyRange): boolean =>
    batchOf(range, desired) > Math.max(1, (desired * LARGEST_BATCH_PERCENT) / 100);
  const tooMany = (subject: string, range: HealthyRange): string =>
    `${subject} takes ${batchOf(range, desired)} of its ${countOf(desired, "node")} at once, all of which are lost if the new ones are bad`;
  const findings: Finding[] = [];
  if (used && !launchesFirst(used)) {
    const text = `the last refresh of ${name} was set to terminate nodes before their replacements are in service`;
    findings.push(warning("terminates-first", text, fixRefresh));
  }
  if (used && isLarge(used))
    findings.push(warning("large-batch", tooMany(`a refresh of ${name} like the last`, used), fixRefresh));
  else if (maintenancePolicy && isLarge(maintenancePolicy)) {
    const text = tooMany(`the maintenance policy of ${name}`, maintenancePolicy);
    findings.push(warning("large-batch", text, updateCommand([name], ADVISED_POLICY)));
  }
  return findings;
}

function policyFindings(groups: readonly GroupSurvey[]): Finding[] {
  const names = namesOf(groups.filter(({ group }) => !launchesFirst(group.maintenancePolicy)));
  const text = `no maintenance policy has ${listOf(names)} launch before terminating, so a node's pods may have nowhere to go`;
  return names.length > 0 ? [warning("terminates-first", text, updateCommand(names, ADVISED_POLICY))] : [];
}

function deletionFindings(groups: readonly GroupSurvey[]): Finding[] {
  const names = namesOf(groups.filter(({ group }) => group.allowsForcedDeletion));
  const text = `${listOf(names)} can be deleted by force, as by Terraform's force_delete, which ends every drain at once`;
  const fix = updateCommand(names, "--deletion-protection prevent-force-deletion");
  return names.length > 0 ? [warning("forced-deletion", text, fix)] : [];
}

export function damageFindings(groups: readonly GroupSurvey[]): Finding[] {
  const enrolled = groups.filter(isEnrolled);
  return [...policyFindings(enrolled), ...enrolled.flatMap(rangeFindings), ...deletionFindings(enrolled)];
}

export function retentionFindings(groups: readonly GroupSurvey[]): Finding[] {
  const names = namesOf(groups.filter((survey) => isEnrolled(survey) && !survey.group.retainsOnAbandon));
  const text = `instance retention is off in ${listOf(names)}, so a node's local data is lost at its drain's deadline`;
  const fix = updateCommand(names, "--instance-lifecycle-policy 'RetentionTriggers={TerminateHookAbandon=retain}'");
  return names.length > 0 ? [warning("no-retention", text, fix)] : [];
}
