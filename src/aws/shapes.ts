import type * as Sdk from "@aws-sdk/client-auto-scaling";
import type {
  Activity,
  Group,
  HealthyRange,
  Hook,
  Instance,
  LaunchSpec,
  Refresh,
  TemplateRef,
} from "../core/model/fleet.ts";
import { plainText } from "../core/model/text.ts";
import { HOUR_MS, SECOND_MS } from "../core/model/time.ts";
import { lifecycleOf } from "./lifecycle.ts";

function slimTemplate(template: Sdk.LaunchTemplateSpecification | undefined): TemplateRef | undefined {
  return (
    template && {
      id: template.LaunchTemplateId,
      name: template.LaunchTemplateName,
      version: template.Version || "$Default",
    }
  );
}

function slimLaunchSpec(spec: Sdk.DesiredConfiguration & { LaunchConfigurationName?: string | undefined }): LaunchSpec {
  const mixed = spec.MixedInstancesPolicy?.LaunchTemplate;
  return {
    configurationName: spec.LaunchConfigurationName || undefined,
    template: slimTemplate(mixed?.LaunchTemplateSpecification ?? spec.LaunchTemplate),
    mixed: mixed !== undefined,
    overrides: (mixed?.Overrides ?? []).map((override) => ({
      instanceType: override.InstanceType,
      template: slimTemplate(override.LaunchTemplateSpecification),
      imageId: override.ImageId || undefined,
    })),
  };
}

export function tagsOf(tags: readonly { Key?: string | undefined; Value?: string | undefined }[] = []): Group["tags"] {
  return Object.fromEntries(tags.map(({ Key = "", Value = "" }) => [Key, Value]));
}

/** AWS takes -1 for "not set". */
function healthyRangeOf(settings: Sdk.InstanceMaintenancePolicy | undefined): HealthyRange | undefined {
  const { MinHealthyPercentage: min = -1, MaxHealthyPercentage: max } = settings ?? {};
  return min < 0 ? undefined : { min, max };
}

export function slimGroup(group: Sdk.AutoScalingGroup): Group {
  return {
    name: group.AutoScalingGroupName ?? "",
    createdAtMs: group.CreatedTime?.getTime() ?? 0,
    isBeingDeleted: !!group.Status,
    allowsForcedDeletion: (group.DeletionProtection ?? "none") === "none",
    maintenancePolicy: healthyRangeOf(group.InstanceMaintenancePolicy),
    tags: tagsOf(group.Tags),
    min: group.MinSize ?? 0,
    max: group.MaxSize ?? 0,
    desired: group.DesiredCapacity ?? 0,
    zones: group.AvailabilityZones ?? [],
    launch: slimLaunchSpec(group),
    retainsOnAbandon: group.InstanceLifecyclePolicy?.RetentionTriggers?.TerminateHookAbandon === "retain",
    hasWarmPool: group.WarmPoolConfiguration !== undefined,
    warmupMs: (group.DefaultInstanceWarmup ?? group.HealthCheckGracePeriod ?? 0) * SECOND_MS,
    suspended: (group.SuspendedProcesses ?? []).map(({ ProcessName = "" }) => ProcessName),
    balancerIds: [...(group.TargetGroupARNs ?? []), ...(group.LoadBalancerNames ?? [])],
  };
}

export function slimInstance(instance: Sdk.Instance | Sdk.AutoScalingInstanceDetails, groupName = ""): Instance {
  return {
    id: instance.InstanceId ?? "",
    groupName,
    zone: instance.AvailabilityZone ?? "",
    lifecycle: lifecycleOf(instance.LifecycleState ?? ""),
    // One call says "Healthy" and another "HEALTHY".
    healthy: instance.HealthStatus?.toLowerCase() === "healthy",
    protectedFromScaleIn: instance.ProtectedFromScaleIn ?? false,
    type: instance.InstanceType,
    weight: Number(instance.WeightedCapacity) || 1,
    configurationName: instance.LaunchConfigurationName || undefined,
    template: slimTemplate(instance.LaunchTemplate),
    imageId: instance.ImageId || undefined,
  };
}

export function slimHook(hook: Sdk.LifecycleHook): Hook {
  const timeoutMs = (hook.HeartbeatTimeout ?? 3600) * SECOND_MS;
  return {
    name: hook.LifecycleHookName ?? "",
    transition: hook.LifecycleTransition === "autoscaling:EC2_INSTANCE_LAUNCHING" ? "launch" : "terminate",
    timeoutMs,
    capMs: hook.GlobalTimeout ? hook.GlobalTimeout * SECOND_MS : Math.min(48 * HOUR_MS, 100 * timeoutMs),
    defaultResult: hook.DefaultResult === "CONTINUE" ? "CONTINUE" : "ABANDON",
    roleArn: hook.RoleARN || undefined,
    targetArn: hook.NotificationTargetARN || undefined,
  };
}

export function slimRefresh(refresh: Sdk.InstanceRefresh): Refresh {
  const { Preferences: preferences, DesiredConfiguration: desired } = refresh;
  const {
    CheckpointPercentages: percents,
    CheckpointDelay: waitSeconds = 3600,
    InstanceWarmup: warmupSeconds,
  } = preferences ?? {};
  return {
    id: refresh.InstanceRefreshId ?? "",
    status: refresh.Status ?? "",
    statusReason: refresh.StatusReason && plainText(refresh.StatusReason),
    startedAtMs: refresh.StartTime?.getTime(),
    percentComplete: refresh.PercentageComplete,
    healthyRange: healthyRangeOf(preferences),
    replacesRootVolumes: refresh.Strategy === "ReplaceRootVolume",
    skipsMatching: preferences?.SkipMatching ?? false,
    checkpoints: percents?.length ? { percents, waitMs: waitSeconds * SECOND_MS } : undefined,
    warmupMs: warmupSeconds && warmupSeconds * SECOND_MS,
    bakeMs: (preferences?.BakeTime ?? 0) * SECOND_MS,
    replacesProtected: preferences?.ScaleInProtectedInstances === "Refresh",
    waitsOnProtected: (preferences?.ScaleInProtectedInstances ?? "Wait") === "Wait",
    waitsOnStandby: (preferences?.StandbyInstances ?? "Wait") === "Wait",
    replacesStandby: preferences?.StandbyInstances === "Terminate",
    desired: desired?.LaunchTemplate || desired?.MixedInstancesPolicy ? slimLaunchSpec(desired) : undefined,
  };
}

const ENDED: Readonly<Record<string, Activity["status"]>> = {
  Successful: "succeeded",
  Failed: "failed",
  Cancelled: "cancelled",
};

/** An activity names its instance only in prose, and its zone in details whose format AWS does not promise. */
export function slimActivity(activity: Sdk.Activity): Activity {
  const { Description = "", Details = "", StartTime, StatusCode, StatusMessage } = activity;
  return {
    instanceId: /\bi-[0-9a-z]+\b/.exec(Description)?.[0],
    transition: Description.startsWith("Launching")
      ? "launch"
      : Description.startsWith("Terminating")
        ? "terminate"
        : undefined,
    zone: /"Availability Zone": ?"([\w-]+)"/.exec(Details)?.[1],
    startedAtMs: StartTime?.getTime() ?? 0,
    status: ENDED[StatusCode ?? ""] ?? "running",
    message: StatusMessage && plainText(StatusMessage),
  };
}
