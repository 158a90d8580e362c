import type * as AS from "@aws-sdk/client-auto-scaling";
import { groupActions } from "./api/groups.ts";
import { launch } from "./model/lifecycle.ts";
import { warmPoolSize } from "./model/scaling.ts";
import { createTemplate } from "./model/templates.ts";
import { ACCOUNT, type Hook, LAUNCHING, REGION, TERMINATING, type Transition } from "./model/types.ts";
import type { World } from "./model/world.ts";

/** A terminate hook with AWS's defaults (3,600 s, `ABANDON`) unless told otherwise. */
export interface HookOptions extends Partial<Omit<Hook, "transition">> {
  name: string;
  transition?: "launch" | "terminate" | Transition;
}

export interface GroupOptions {
  name: string;
  tags?: Record<string, string>;
  min?: number;
  max?: number;
  desired?: number;
  zones?: string[];
  hooks?: HookOptions[];
  /** Created if missing. By default it is named after the group and used at `$Latest`. */
  launchTemplate?: { name?: string; version?: string; imageId?: string };
  launchConfiguration?: string;
  /** Gives the group a mixed instances policy. */
  overrides?: AS.LaunchTemplateOverrides[];
  maintenancePolicy?: { min: number; max: number };
  retain?: boolean;
  protect?: boolean;
  spot?: boolean;
  capacityRebalance?: boolean;
  /** Lets a zonal shift act on the group. */
  zonalShift?: AS.ImpairedZoneHealthCheckBehavior;
  warmupSeconds?: number;
  warmPool?: { min?: number; maxPrepared?: number; state?: AS.WarmPoolState; reuse?: boolean };
  /** Names or ARNs. */
  targetGroups?: string[];
  classicBalancers?: string[];
}

function sourceOf(world: World, { name, launchTemplate = {}, launchConfiguration, overrides }: GroupOptions) {
  if (launchConfiguration) return { LaunchConfigurationName: launchConfiguration };
  const { name: LaunchTemplateName = name, version: Version = "$Latest", imageId } = launchTemplate;
  if (!world.templates.has(LaunchTemplateName))
    createTemplate(world, LaunchTemplateName, imageId ? { ImageId: imageId } : {});
  const spec = { LaunchTemplateName, Version };
  if (!overrides) return { LaunchTemplate: spec };
  return { MixedInstancesPolicy: { LaunchTemplate: { LaunchTemplateSpecification: spec, Overrides: overrides } } };
}

function hookSpecification(hook: HookOptions): AS.LifecycleHookSpecification {
  return {
    LifecycleHookName: hook.name,
    LifecycleTransition: hook.transition === "launch" || hook.transition === LAUNCHING ? LAUNCHING : TERMINATING,
    HeartbeatTimeout: hook.timeoutSeconds,
    DefaultResult: hook.defaultResult,
    NotificationTargetARN: hook.targetArn,
    RoleARN: hook.roleArn ?? (hook.targetArn && `arn:aws:iam::${ACCOUNT}:role/lifecycle-hook`),
    NotificationMetadata: hook.metadata,
  };
}

export function createGroup(world: World, options: GroupOptions) {
  const { name, min = 0, desired = min, maintenancePolicy: policy, warmPool } = options;
  groupActions.CreateAutoScalingGroup(world, {
    AutoScalingGroupName: name,
    MinSize: min,
    MaxSize: options.max ?? Math.max(10, 2 * desired),
    DesiredCapacity: desired,
    AvailabilityZones: options.zones ?? [`${REGION}a`, `${REGION}b`],
    Tags: Object.entries(options.tags ?? {}).map(([Key, Value]) => ({ Key, Value })),
    LifecycleHookSpecificationList: options.hooks?.map(hookSpecification),
    ...sourceOf(world, options),
    InstanceMaintenancePolicy: policy && { MinHealthyPercentage: policy.min, MaxHealthyPercentage: policy.max },
    InstanceLifecyclePolicy: { RetentionTriggers: { TerminateHookAbandon: options.retain ? "retain" : "terminate" } },
    NewInstancesProtectedFromScaleIn: options.protect,
    CapacityRebalance: options.capacityRebalance,
    AvailabilityZoneImpairmentPolicy: options.zonalShift && {
      ZonalShiftEnabled: true,
      ImpairedZoneHealthCheckBehavior: options.zonalShift,
    },
    DefaultInstanceWarmup: options.warmupSeconds,
    TargetGroupARNs: options.targetGroups,
    LoadBalancerNames: options.classicBalancers,
  });
  const group = world.group(name);
  group.spot = options.spot ?? false;
  group.warmPool = warmPool && {
    MinSize: warmPool.min ?? 0,
    MaxGroupPreparedCapacity: warmPool.maxPrepared,
    PoolState: warmPool.state ?? "Stopped",
    InstanceReusePolicy: { ReuseOnScaleIn: warmPool.reuse ?? false },
  };
  const cause = "a user request created an AutoScalingGroup";
  for (let count = 0; count < desired; count++) launch(world, group, cause, { atOnce: true });
  for (let count = 0; count < warmPoolSize(group); count++)
    launch(world, group, cause, { atOnce: true, intoPool: true });
  return group;
}
