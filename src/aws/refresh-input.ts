import type {
  AutoScalingGroup,
  DesiredConfiguration,
  LaunchTemplateSpecification,
  RefreshPreferences,
} from "@aws-sdk/client-auto-scaling";
import type { LaunchSpec, RefreshRequest, TemplateRef } from "../core/model/fleet.ts";
import { SECOND_MS } from "../core/model/time.ts";

export function preferencesOf(request: RefreshRequest): RefreshPreferences {
  const { checkpoints, instanceWarmupMs, alarms = [] } = request;
  return {
    // Both are always sent: with the maximum left out, AWS terminates and launches together.
    MinHealthyPercentage: 100,
    MaxHealthyPercentage: request.maxHealthyPercent,
    SkipMatching: request.skipsMatching,
    AutoRollback: request.rollsBackOnFailure,
    ScaleInProtectedInstances:
      request.protected && ({ refresh: "Refresh", ignore: "Ignore" } as const)[request.protected],
    StandbyInstances: request.standby && ({ terminate: "Terminate", ignore: "Ignore" } as const)[request.standby],
    ...(instanceWarmupMs !== undefined && { InstanceWarmup: Math.ceil(instanceWarmupMs / SECOND_MS) }),
    ...(alarms.length > 0 && { AlarmSpecification: { Alarms: [...alarms] } }),
    ...(checkpoints && {
      CheckpointPercentages: [...checkpoints.percents, 100],
      CheckpointDelay: Math.ceil(checkpoints.waitMs / SECOND_MS),
    }),
  };
}

/** AWS describes a template by both id and name, but accepts only one. */
function specificationOf(template: TemplateRef | undefined): LaunchTemplateSpecification | undefined {
  return template && { LaunchTemplateId: template.id, Version: template.version };
}

/** The group's own configuration with the templates and AMIs of `spec`. A mixed policy goes back whole, or it would be lost. */
export function configurationOf(spec: LaunchSpec, group: AutoScalingGroup | undefined): DesiredConfiguration {
  const policy = group?.MixedInstancesPolicy;
  const LaunchTemplateSpecification = specificationOf(spec.template);
  if (policy === undefined) return { LaunchTemplate: LaunchTemplateSpecification };
  const Overrides = policy.LaunchTemplate?.Overrides?.map((override, index) => {
    const { template, imageId } = spec.overrides[index] ?? {};
    return { ...override, LaunchTemplateSpecification: specificationOf(template), ImageId: imageId };
  });
  return { MixedInstancesPolicy: { ...policy, LaunchTemplate: { LaunchTemplateSpecification, Overrides } } };
}
