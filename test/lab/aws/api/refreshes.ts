import type * as AS from "@aws-sdk/client-auto-scaling";
import { validate, validateRange } from "../errors.ts";
import { Refresh } from "../model/refresh.ts";
import { mainSpecification, readSource, usesSsmImage } from "../model/templates.ts";
import type { Group, LaunchSource } from "../model/types.ts";
import type { World } from "../model/world.ts";
import { page } from "./paging.ts";

function readPreferences({ settings }: Group, given: AS.RefreshPreferences): AS.RefreshPreferences {
  const min = given.MinHealthyPercentage ?? settings.InstanceMaintenancePolicy?.MinHealthyPercentage ?? 90;
  const max = given.MaxHealthyPercentage ?? settings.InstanceMaintenancePolicy?.MaxHealthyPercentage;
  const checkpoints = given.CheckpointPercentages?.length ? given.CheckpointPercentages : undefined;
  validateRange("minHealthyPercentage", min, 0, 100);
  validateRange("maxHealthyPercentage", max, 100, 200);
  validateRange("bakeTime", given.BakeTime, 0, 172_800);
  validate(
    given.MaxHealthyPercentage === undefined || given.MinHealthyPercentage !== undefined,
    "MaxHealthyPercentage requires MinHealthyPercentage.",
  );
  validate(
    (max ?? 100) - min <= 100,
    "The difference between MaxHealthyPercentage and MinHealthyPercentage cannot exceed 100.",
  );
  validate(checkpoints || given.CheckpointDelay === undefined, "CheckpointDelay requires CheckpointPercentages.");
  validate(
    (checkpoints ?? []).every((percent, index, all) => percent > (all[index - 1] ?? 0) && percent <= 100),
    "CheckpointPercentages must be unique, ascending and between 1 and 100.",
  );
  return {
    ...given,
    MinHealthyPercentage: min,
    MaxHealthyPercentage: max,
    CheckpointPercentages: checkpoints,
    InstanceWarmup: given.InstanceWarmup ?? settings.DefaultInstanceWarmup ?? settings.HealthCheckGracePeriod,
    SkipMatching: given.SkipMatching ?? false,
    AutoRollback: given.AutoRollback ?? false,
    ScaleInProtectedInstances: given.ScaleInProtectedInstances ?? "Wait",
    StandbyInstances: given.StandbyInstances ?? "Wait",
  };
}

function validateReversible(world: World, group: Group, desired: LaunchSource | undefined, code: string) {
  validate(desired, "A rollback needs an instance refresh with a desired configuration.", code);
  validate(
    !mainSpecification(group.source)?.Version?.startsWith("$") && !usesSsmImage(world, group.source),
    "A rollback is not possible while the group uses $Latest, $Default or a Systems Manager parameter.",
    code,
  );
}

function activeRefresh(group: Group) {
  validate(
    group.refresh,
    `No in progress or pending Instance Refresh found for Auto Scaling group ${group.name}`,
    "ActiveInstanceRefreshNotFound",
  );
  return group.refresh;
}

export const refreshActions = {
  StartInstanceRefresh(world: World, input: AS.StartInstanceRefreshType) {
    const group = world.group(input.AutoScalingGroupName);
    validate(
      !group.refresh,
      "An Instance Refresh is already in progress and blocks the execution of this Instance Refresh.",
      "InstanceRefreshInProgress",
    );
    const { Strategy = "Rolling" } = input;
    const Preferences = readPreferences(group, input.Preferences ?? {});
    const desired = readSource(world, input.DesiredConfiguration ?? {});
    const source = desired ?? group.source;
    const overrides = source.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
    validate(["Rolling", "ReplaceRootVolume"].includes(Strategy), `The strategy '${Strategy}' is not valid.`);
    if (Preferences.AutoRollback) validateReversible(world, group, desired, "ValidationError");
    validate(
      !(Preferences.SkipMatching || desired) ||
        !(
          [source, group.source].some((each) => usesSsmImage(world, each)) ||
          overrides.some((o) => o.InstanceRequirements)
        ),
      "Skip matching and a desired configuration are not supported with a Systems Manager parameter or instance requirements.",
    );
    validate(
      !(Preferences.SkipMatching && source.LaunchConfigurationName),
      "Skip matching is not supported with a launch configuration.",
    );
    validate(
      Strategy === "Rolling" || (overrides.length && overrides.every((o) => o.ImageId) && !group.balancers.size),
      "ReplaceRootVolume needs a mixed instances policy with an ImageId in every override, and no load balancers.",
    );
    const record: AS.InstanceRefresh = {
      InstanceRefreshId: world.uuid(),
      AutoScalingGroupName: group.name,
      Status: "Pending",
      Strategy,
      Preferences,
      DesiredConfiguration: desired,
    };
    group.refreshes.push(record);
    group.refresh = new Refresh(world, group, record, Preferences.MaxHealthyPercentage !== undefined);
    world.touch(group);
    return { InstanceRefreshId: record.InstanceRefreshId };
  },

  CancelInstanceRefresh(world: World, input: AS.CancelInstanceRefreshType) {
    const refresh = activeRefresh(world.group(input.AutoScalingGroupName));
    const answer = refresh.record.Status === "Cancelling" ? world.switches.secondCancel : "ends";
    validate(answer !== "refused", "The instance refresh is Cancelling.", "ActiveInstanceRefreshNotFound");
    if (answer === "ends") refresh.cancel(input.WaitForTransitioningInstances ?? true);
    return { InstanceRefreshId: refresh.record.InstanceRefreshId };
  },

  RollbackInstanceRefresh(world: World, input: AS.RollbackInstanceRefreshType) {
    const group = world.group(input.AutoScalingGroupName);
    const refresh = activeRefresh(group);
    const { Status, DesiredConfiguration, InstanceRefreshId } = refresh.record;
    validate(
      Status !== "Cancelling" && Status !== "RollbackInProgress",
      `The instance refresh is ${Status}.`,
      "ActiveInstanceRefreshNotFound",
    );
    validateReversible(world, group, DesiredConfiguration, "IrreversibleInstanceRefresh");
    refresh.rollBack("The rollback was requested by the user.");
    return { InstanceRefreshId };
  },

  DescribeInstanceRefreshes(world: World, input: AS.DescribeInstanceRefreshesType) {
    const ids = input.InstanceRefreshIds;
    const idOf = (record: AS.InstanceRefresh) => record.InstanceRefreshId ?? "";
    const records = world
      .group(input.AutoScalingGroupName)
      .refreshes.filter((r) => !ids?.length || ids.includes(idOf(r)));
    const { items, NextToken } = page(world, records, idOf, input, 50, 100, "descending");
    return { InstanceRefreshes: items, NextToken };
  },
};
