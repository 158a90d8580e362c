import type { StartInstanceRefreshType } from "@aws-sdk/client-auto-scaling";
import type { DescribeLaunchTemplateVersionsRequest } from "@aws-sdk/client-ec2";
import { AwsError } from "../errors.ts";
import { findTemplate, parameterOf, resolveVersion, specificationsOf } from "../model/templates.ts";
import type { Call, LaunchSource } from "../model/types.ts";
import type { World } from "../model/world.ts";

function checkLaunchRights(world: World, source: LaunchSource, may: May) {
  for (const spec of specificationsOf(source)) {
    const template = findTemplate(world, spec);
    if (!template) continue;
    const { data } = template.versions[resolveVersion(template, spec.Version) - 1];
    const needed = [
      "ec2:RunInstances",
      ...(data.TagSpecifications?.length ? ["ec2:CreateTags"] : []),
      ...(data.IamInstanceProfile ? ["iam:PassRole"] : []),
    ];
    if (!needed.every(may))
      throw new AwsError("AccessDenied", `You are not authorized to use launch template: ${template.id}`);
  }
}

function checkParameterRights(world: World, input: DescribeLaunchTemplateVersionsRequest, may: May) {
  if (!input.ResolveAlias || !world.switches.resolvingNeedsSsmPermission || may("ssm:GetParameters")) return;
  if (findTemplate(world, input)?.versions.some(({ data }) => parameterOf(data.ImageId)))
    throw new AwsError("SsmAccessDenied", "The caller may not read the Systems Manager parameter.");
}

type May = (permission: string) => boolean;

/** Some calls are also checked for actions other than their own. */
export function checkDependentActions(world: World, { action, input }: Call, policy: ReadonlySet<string> | undefined) {
  const may = (permission: string) => policy?.has(permission) ?? true;
  if (action === "StartInstanceRefresh")
    checkLaunchRights(world, (input as StartInstanceRefreshType).DesiredConfiguration ?? {}, may);
  if (action === "UpdateAutoScalingGroup") checkLaunchRights(world, input as LaunchSource, may);
  if (action === "DescribeLaunchTemplateVersions")
    checkParameterRights(world, input as DescribeLaunchTemplateVersionsRequest, may);
}
