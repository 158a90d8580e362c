import type {
  AutoScalingGroup,
  DesiredConfiguration,
  LaunchTemplateSpecification,
  RefreshPreferences,
} from "@aws-sdk/client-auto-scaling";
import type { RefreshRequest } from "../core/model/fleet.ts";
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

/**
 * The group's own configuration with another version, also in any override that repeats the group's template and
 * version. A mixed policy goes back whole, or its overrides would be lost.
 */
export function configurationAt(
  version: number,
  { LaunchTemplate, MixedInstancesPolicy: policy }: AutoScalingGroup,
): DesiredConfiguration {
  const current = policy?.LaunchTemplate?.LaunchTemplateSpecification ?? LaunchTemplate;
  const template = { LaunchTemplateId: current?.LaunchTemplateId, Version: String(version) };
  if (policy === undefined) return { LaunchTemplate: template };
  const moved = ({ LaunchTemplateId, Version }: LaunchTemplateSpecification): LaunchTemplateSpecification =>
    LaunchTemplateId === current?.LaunchTemplateId && Version === current?.Version
      ? template
      : // AWS describes a template by both id and name, but accepts only one.
        { LaunchTemplateId, Version };
  const Overrides = policy.LaunchTemplate?.Overrides?.map(({ LaunchTemplateSpecification: own, ...override }) => ({
    ...override,
    LaunchTemplateSpecification: own && moved(own),
  }));
  return { MixedInstancesPolicy: { ...policy, LaunchTemplate: { LaunchTemplateSpecification: template, Overrides } } };
}
