import type { AutoScalingGroup, DesiredConfiguration, RefreshPreferences } from "@aws-sdk/client-auto-scaling";
import type { RefreshRequest } from "../core/fleet.ts";
import { SECOND_MS } from "../core/time.ts";

export function preferencesOf(request: RefreshRequest): RefreshPreferences {
  const { canary } = request;
  return {
    // Both are always sent: with the maximum left out, AWS terminates and launches together.
    MinHealthyPercentage: 100,
    MaxHealthyPercentage: request.maxHealthyPercent,
    SkipMatching: request.skipsMatching,
    AutoRollback: request.rollsBackOnFailure,
    ScaleInProtectedInstances:
      request.protected && ({ refresh: "Refresh", ignore: "Ignore" } as const)[request.protected],
    StandbyInstances: request.standby && ({ terminate: "Terminate", ignore: "Ignore" } as const)[request.standby],
    ...(canary && {
      CheckpointPercentages: [canary.percent, 100],
      CheckpointDelay: Math.ceil(canary.waitMs / SECOND_MS),
    }),
  };
}

/** The group's own configuration with another version. A mixed policy goes back whole, or its overrides would be lost. */
export function configurationAt(
  version: number,
  { LaunchTemplate, MixedInstancesPolicy: policy }: AutoScalingGroup,
): DesiredConfiguration {
  const current = policy?.LaunchTemplate?.LaunchTemplateSpecification ?? LaunchTemplate;
  const template = { LaunchTemplateId: current?.LaunchTemplateId, Version: String(version) };
  if (policy === undefined) return { LaunchTemplate: template };
  // AWS describes a template by both id and name, but accepts only one.
  const Overrides = policy.LaunchTemplate?.Overrides?.map(({ LaunchTemplateSpecification: own, ...override }) => ({
    ...override,
    LaunchTemplateSpecification: own && { LaunchTemplateId: own.LaunchTemplateId, Version: own.Version },
  }));
  return { MixedInstancesPolicy: { ...policy, LaunchTemplate: { LaunchTemplateSpecification: template, Overrides } } };
}
