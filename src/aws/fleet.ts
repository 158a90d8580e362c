import type { AutoScalingGroup, AutoScalingGroupNamesType } from "@aws-sdk/client-auto-scaling";
import type {
  Activity,
  Group,
  GroupListing,
  Hook,
  HookAction,
  HookResult,
  HookSpec,
  Instance,
  Launches,
  Machine,
  Refresh,
  RefreshRequest,
  TemplateRef,
  TemplateVersions,
} from "../core/model/fleet.ts";
import { clusterTag, hasTag, type TagFilter } from "../core/model/ownership.ts";
import type { Fleet } from "../core/model/ports.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { withVersion } from "../core/rollout/refresh-request.ts";
import { chunksOf } from "../runtime/batcher.ts";
import type { AutoScalingApi } from "./auto-scaling.ts";
import type { Ec2 } from "./ec2.ts";
import { configurationOf, preferencesOf } from "./refresh-input.ts";
import { slimActivity, slimGroup, slimHook, slimInstance, slimRefresh } from "./shapes.ts";

export const IDS_PER_CALL = 50;

function answerOf(reply: Promise<unknown>): Promise<"accepted" | "no-action"> {
  return reply.then(
    () => "accepted",
    (error: Error) => {
      if (error.name === "ValidationError" && /No active Lifecycle Action/i.test(error.message)) return "no-action";
      throw error;
    },
  );
}

/** Terraform may delete an ASG between the call that lists it and one that asks about it. */
function unlessDeleted<Reply>(reply: Promise<Reply>): Promise<Partial<Reply>> {
  return reply.catch((error: Error) => {
    if (error.name === "ValidationError" && /group.* not found/i.test(error.message)) return {};
    throw error;
  });
}

function addressOf({ groupName, hookName, instanceId }: HookAction): {
  AutoScalingGroupName: string;
  LifecycleHookName: string;
  InstanceId: string;
} {
  return { AutoScalingGroupName: groupName, LifecycleHookName: hookName, InstanceId: instanceId };
}

export function describeGroups(api: AutoScalingApi, input: AutoScalingGroupNamesType): Promise<AutoScalingGroup[]> {
  const pages = api.pages("autoscaling:DescribeAutoScalingGroups", (client, NextToken) =>
    client.describeAutoScalingGroups({ MaxRecords: 100, ...input, NextToken }),
  );
  return Array.fromAsync(pages, (page) => page.AutoScalingGroups ?? []).then((lists) => lists.flat());
}

export function listingOf(group: AutoScalingGroup): GroupListing {
  const instances = (group.Instances ?? []).map((instance) => slimInstance(instance, group.AutoScalingGroupName));
  return { group: slimGroup(group), instances };
}

export class AwsFleet implements Fleet {
  readonly #api: AutoScalingApi;
  readonly #ec2: Ec2;

  constructor(api: AutoScalingApi, ec2: Ec2) {
    this.#api = api;
    this.#ec2 = ec2;
  }

  async groupsTagged(tag: TagFilter): Promise<GroupListing[]> {
    const lists = (tag.clusterName === undefined ? [tag] : [tag, clusterTag(tag.clusterName)]).map(({ key, value }) => {
      const filter = value === undefined ? { Name: "tag-key", Values: [key] } : { Name: `tag:${key}`, Values: [value] };
      return describeGroups(this.#api, { Filters: [filter] });
    });
    const byName = new Map((await Promise.all(lists)).flat().map((group) => [group.AutoScalingGroupName, group]));
    return [...byName.values()].map(listingOf).filter(({ group }) => hasTag(group.tags, tag));
  }

  async groupsNamed(names: readonly string[]): Promise<Group[]> {
    const lists = chunksOf(names, IDS_PER_CALL).map((AutoScalingGroupNames) =>
      describeGroups(this.#api, { AutoScalingGroupNames, IncludeInstances: false }),
    );
    return (await Promise.all(lists)).flat().map(slimGroup);
  }

  async instances(ids: readonly string[]): Promise<Instance[]> {
    const pageLists = chunksOf(ids, IDS_PER_CALL).map((InstanceIds) =>
      Array.fromAsync(
        this.#api.pages("autoscaling:DescribeAutoScalingInstances", (client, NextToken) =>
          client.describeAutoScalingInstances({ InstanceIds, NextToken }),
        ),
      ),
    );
    const instances = (await Promise.all(pageLists)).flat().flatMap((page) => page.AutoScalingInstances ?? []);
    return instances.map((instance) => slimInstance(instance, instance.AutoScalingGroupName));
  }

  async warmPool(AutoScalingGroupName: string): Promise<Instance[]> {
    const pages = this.#api.pages("autoscaling:DescribeWarmPool", (client, NextToken) =>
      unlessDeleted(client.describeWarmPool({ AutoScalingGroupName, NextToken })),
    );
    const instances = (await Array.fromAsync(pages)).flatMap((page) => page.Instances ?? []);
    return instances.map((instance) => slimInstance(instance, AutoScalingGroupName));
  }

  async hooks(AutoScalingGroupName: string): Promise<Hook[]> {
    const reply = await this.#api.call("autoscaling:DescribeLifecycleHooks", (client) =>
      unlessDeleted(client.describeLifecycleHooks({ AutoScalingGroupName })),
    );
    return (reply.LifecycleHooks ?? []).map(slimHook);
  }

  async latestRefresh(AutoScalingGroupName: string): Promise<Refresh | undefined> {
    const reply = await this.#api.call("autoscaling:DescribeInstanceRefreshes", (client) =>
      unlessDeleted(client.describeInstanceRefreshes({ AutoScalingGroupName, MaxRecords: 1 })),
    );
    return reply.InstanceRefreshes?.map(slimRefresh)[0];
  }

  async *activities(AutoScalingGroupName: string, MaxRecords?: number): AsyncGenerator<Activity> {
    const pages = this.#api.pages("autoscaling:DescribeScalingActivities", (client, NextToken) =>
      unlessDeleted(client.describeScalingActivities({ AutoScalingGroupName, MaxRecords, NextToken })),
    );
    for await (const page of pages) yield* (page.Activities ?? []).map(slimActivity);
  }

  machine(instanceId: string): Promise<Machine | undefined> {
    return this.#ec2.machine(instanceId);
  }

  templateVersions(template: TemplateRef): Promise<TemplateVersions> {
    return this.#ec2.templateVersions(template);
  }

  templateImage(template: TemplateRef, how?: "resolved"): Promise<string | undefined> {
    return this.#ec2.templateImage(template, how);
  }

  instanceLaunches(groupName: string): Promise<Launches> {
    return this.#ec2.instanceLaunches(groupName);
  }

  heartbeat(action: HookAction): Promise<"accepted" | "no-action"> {
    return this.#api.callFirst("autoscaling:RecordLifecycleActionHeartbeat", (client) =>
      answerOf(client.recordLifecycleActionHeartbeat(addressOf(action))),
    );
  }

  complete(action: HookAction, LifecycleActionResult: HookResult): Promise<"accepted" | "no-action"> {
    return this.#api.callFirst("autoscaling:CompleteLifecycleAction", (client) =>
      answerOf(client.completeLifecycleAction({ ...addressOf(action), LifecycleActionResult })),
    );
  }

  async putHook(
    AutoScalingGroupName: string,
    { name, transition, timeoutMs, defaultResult, targetArn, roleArn }: HookSpec,
  ): Promise<void> {
    await this.#api.call("autoscaling:PutLifecycleHook", (client) =>
      client.putLifecycleHook({
        AutoScalingGroupName,
        LifecycleHookName: name,
        LifecycleTransition:
          transition === "launch" ? "autoscaling:EC2_INSTANCE_LAUNCHING" : "autoscaling:EC2_INSTANCE_TERMINATING",
        HeartbeatTimeout: timeoutMs / SECOND_MS,
        DefaultResult: defaultResult,
        NotificationTargetARN: targetArn,
        RoleARN: roleArn,
      }),
    );
  }

  async terminate(InstanceId: string, capacity: "replace" | "shrink"): Promise<void> {
    await this.#api.call("autoscaling:TerminateInstanceInAutoScalingGroup", (client) =>
      client.terminateInstanceInAutoScalingGroup({ InstanceId, ShouldDecrementDesiredCapacity: capacity === "shrink" }),
    );
  }

  async tag(ResourceId: string, Key: string, Value: string): Promise<void> {
    await this.#api.call("autoscaling:CreateOrUpdateTags", (client) =>
      client.createOrUpdateTags({
        Tags: [{ ResourceId, ResourceType: "auto-scaling-group", Key, Value, PropagateAtLaunch: false }],
      }),
    );
  }

  async startRefresh(AutoScalingGroupName: string, request: RefreshRequest): Promise<void> {
    const { version } = request;
    const [group] =
      version === undefined
        ? []
        : await describeGroups(this.#api, { AutoScalingGroupNames: [AutoScalingGroupName], IncludeInstances: false });
    const DesiredConfiguration = group && configurationOf(withVersion(slimGroup(group).launch, version), group);
    await this.#api.call("autoscaling:StartInstanceRefresh", (client) =>
      client.startInstanceRefresh({ AutoScalingGroupName, DesiredConfiguration, Preferences: preferencesOf(request) }),
    );
  }

  async suspend(AutoScalingGroupName: string, process: string): Promise<void> {
    await this.#api.call("autoscaling:SuspendProcesses", (client) =>
      client.suspendProcesses({ AutoScalingGroupName, ScalingProcesses: [process] }),
    );
  }

  async resume(AutoScalingGroupName: string, process: string): Promise<void> {
    await this.#api.call("autoscaling:ResumeProcesses", (client) =>
      client.resumeProcesses({ AutoScalingGroupName, ScalingProcesses: [process] }),
    );
  }

  async cancelRefresh(AutoScalingGroupName: string, when?: "at-once"): Promise<void> {
    const input = { AutoScalingGroupName, WaitForTransitioningInstances: when !== "at-once" };
    await this.#api.call("autoscaling:CancelInstanceRefresh", (client) =>
      client.cancelInstanceRefresh(input).catch((error: Error) => {
        if (error.name !== "ActiveInstanceRefreshNotFoundFault") throw error;
      }),
    );
  }
}
