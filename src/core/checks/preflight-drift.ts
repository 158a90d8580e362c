/** What a plan has to say where it cannot vouch for what an instance runs. */
import type { Member } from "../model/capacity.ts";
import type { LaunchTarget, TemplateRef } from "../model/fleet.ts";
import { parameterOf } from "../rollout/drift.ts";
import { theyAre } from "../rollout/members.ts";
import { type Finding, warning } from "./findings.ts";

export const OWN_TEMPLATE = "own-template";

export function uncheckedImage(groupName: string, target: LaunchTarget): Finding[] {
  const unread = target.images?.unread;
  if (unread === undefined) return [];
  const parameter = parameterOf(target);
  const doubt =
    parameter === undefined
      ? `${groupName} takes its AMI from a Systems Manager parameter, so a new AMI behind one would be missed`
      : `the instances of ${groupName} run the AMI in the parameter ${parameter}`;
  const text = `lastcall cannot tell whether ${doubt} (${unread.error})`;
  return [warning("unchecked-ami", text, `allow ${unread.permission} in this identity's IAM policy`)];
}

/** The instances of an override that names a launch template of its own, which `--version` does not change. */
export interface OwnTemplate {
  template: TemplateRef;
  members: readonly Member[];
  /** Set where the override names a version by number, and the template has a later one. */
  laterVersion: number | undefined;
}

export function describeOwnTemplate({ template, members, laterVersion }: OwnTemplate): string {
  const later = laterVersion === undefined ? "" : `, and its latest is ${laterVersion}`;
  const source = `version ${template.version} of the launch template ${template.name ?? template.id}`;
  return `${theyAre(members)} launched by an override that --version does not change: it names ${source}${later}`;
}

export function ownTemplateFinding(own: OwnTemplate): Finding {
  const fix =
    own.laterVersion === undefined
      ? "to update them, change that template or the override, and refresh again"
      : `change the override's version in the ASG, or add --allow ${OWN_TEMPLATE}; otherwise the refresh will not succeed`;
  return warning(OWN_TEMPLATE, describeOwnTemplate(own), fix);
}
