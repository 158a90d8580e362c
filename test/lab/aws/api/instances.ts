import type * as AS from "@aws-sdk/client-auto-scaling";
import { validate } from "../errors.ts";
import { markUnhealthy } from "../model/health.ts";
import { enterStandby, exitStandby, terminate } from "../model/lifecycle.ts";
import type { Group, Instance } from "../model/types.ts";
import type { World } from "../model/world.ts";
import { limitIds, page } from "./paging.ts";

export function describeInstance(instance: Instance) {
  const { template } = instance;
  return {
    InstanceId: instance.id,
    InstanceType: instance.type,
    AvailabilityZone: instance.zone,
    LifecycleState: instance.state,
    HealthStatus: instance.healthy ? "Healthy" : "Unhealthy",
    ProtectedFromScaleIn: instance.protected,
    ImageId: instance.isImageOverridden ? instance.imageId : undefined,
    LaunchConfigurationName: instance.launchConfigurationName,
    LaunchTemplate: template && {
      LaunchTemplateId: template.id,
      LaunchTemplateName: template.name,
      Version: `${template.version}`,
    },
  };
}

function managed(world: World, id: string | undefined) {
  const instance = world.instances.get(id ?? "");
  const group = world.groupOf(instance);
  validate(instance && group, `Instance Id not found - No managed instance found for instance ID: ${id}`);
  return { instance, group };
}

function membersIn(world: World, group: Group, ids: string[] | undefined, max: number, states: RegExp) {
  limitIds("instance ids", ids, max);
  validate(ids?.length, "At least one instance id is required");
  return [...new Set(ids)].map((id) => {
    const instance = world.instances.get(id);
    validate(
      instance && group.members.has(instance),
      `The instance ${id} is not part of Auto Scaling group ${group.name}.`,
    );
    validate(
      states.test(instance.state),
      `The instance ${id} is in the state ${instance.state}, which does not allow this.`,
    );
    return instance;
  });
}

function decrement(group: Group, count: number) {
  validate(
    group.desired - count >= group.min,
    `Currently, desiredSize equals minSize (${group.min}). Terminating instance without replacement will violate group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.`,
  );
  group.desired -= count;
}

export const instanceActions = {
  DescribeAutoScalingInstances(world: World, input: AS.DescribeAutoScalingInstancesType) {
    const ids = input.InstanceIds;
    limitIds("instance ids", ids, 50);
    const known = ids?.length
      ? [...new Set(ids)].flatMap((id) => world.instances.get(id) ?? [])
      : [...world.instances.values()];
    const { items, NextToken } = page(
      world,
      known.filter((i) => world.groupOf(i)),
      (i) => i.id,
      input,
      50,
    );
    const AutoScalingInstances = items.map((instance) => ({
      ...describeInstance(instance),
      AutoScalingGroupName: instance.groupName,
      HealthStatus: instance.healthy ? "HEALTHY" : "UNHEALTHY",
    }));
    return { AutoScalingInstances, NextToken };
  },

  TerminateInstanceInAutoScalingGroup(world: World, input: AS.TerminateInstanceInAutoScalingGroupType) {
    const { InstanceId, InstanceIds, ShouldDecrementDesiredCapacity: shrinks } = input;
    validate(shrinks !== undefined, "ShouldDecrementDesiredCapacity is required");
    const group = InstanceIds ? world.group(input.AutoScalingGroupName) : managed(world, InstanceId).group;
    const instances = membersIn(world, group, InstanceIds ?? [InstanceId ?? ""], 100, /^(?!Warmed:)|Retained$/);
    for (const instance of instances) {
      validate(
        !group.leaving.has(instance),
        `Activity ${instance.activity?.ActivityId} is in progress.`,
        "ScalingActivityInProgress",
      );
      validate(
        !(shrinks && instance.state.endsWith("Retained")),
        "A retained instance cannot decrement the desired capacity.",
      );
    }
    if (shrinks) decrement(group, instances.filter((instance) => group.active.has(instance)).length);
    for (const instance of instances)
      terminate(world, instance, `instance ${instance.id} was taken out of service in response to a user request`);
    return InstanceIds
      ? { Activities: instances.map(({ activity }) => activity) }
      : { Activity: instances[0].activity };
  },

  SetInstanceProtection(world: World, input: AS.SetInstanceProtectionQuery) {
    const group = world.group(input.AutoScalingGroupName);
    for (const instance of membersIn(
      world,
      group,
      input.InstanceIds,
      50,
      /^(InService|Pending|EnteringStandby|Standby)/,
    )) {
      instance.protected = Boolean(input.ProtectedFromScaleIn);
    }
    world.touch(group);
  },

  SetInstanceHealth(world: World, input: AS.SetInstanceHealthQuery) {
    const { instance, group } = managed(world, input.InstanceId);
    if (input.HealthStatus === "Unhealthy") return markUnhealthy(world, instance);
    validate(input.HealthStatus === "Healthy", "HealthStatus must be Healthy or Unhealthy");
    instance.healthy = true;
    group.awaitingReplacement.delete(instance);
    world.touch(group);
  },

  EnterStandby(world: World, input: AS.EnterStandbyQuery) {
    const group = world.group(input.AutoScalingGroupName);
    const instances = membersIn(world, group, input.InstanceIds, 20, /^InService$/);
    if (input.ShouldDecrementDesiredCapacity) decrement(group, instances.length);
    for (const instance of instances) enterStandby(world, instance);
    return { Activities: instances.map(({ activity }) => activity) };
  },

  ExitStandby(world: World, input: AS.ExitStandbyQuery) {
    const group = world.group(input.AutoScalingGroupName);
    const instances = membersIn(world, group, input.InstanceIds, 20, /^Standby$/);
    validate(
      group.desired + instances.length <= group.max,
      `Leaving standby would exceed the max size of ${group.max}.`,
    );
    group.desired += instances.length;
    for (const instance of instances) {
      exitStandby(world, instance);
      if (!instance.healthy) markUnhealthy(world, instance);
    }
    return { Activities: instances.map(({ activity }) => activity) };
  },
};
