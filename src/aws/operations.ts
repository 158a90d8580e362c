import type { GroupListing, LaunchSpec, TemplateRef } from "../core/model/fleet.ts";
import type { Operations, Sizes } from "../core/model/operator-ports.ts";
import { chunksOf } from "../runtime/batcher.ts";
import type { AutoScalingApi } from "./auto-scaling.ts";
import type { Ec2 } from "./ec2.ts";
import { describeGroups, IDS_PER_CALL, listingOf } from "./fleet.ts";
import { configurationOf } from "./refresh-input.ts";

/** The calls that only the commands make. The controller's role allows none of the writes. */
export class AwsOperations implements Operations {
  readonly #api: AutoScalingApi;
  readonly #ec2: Ec2;

  constructor(api: AutoScalingApi, ec2: Ec2) {
    this.#ec2 = ec2;
    this.#api = api;
  }

  async groupNames(): Promise<string[]> {
    return (await describeGroups(this.#api, { IncludeInstances: false })).map(
      (group) => group.AutoScalingGroupName ?? "",
    );
  }

  async listings(names: readonly string[]): Promise<GroupListing[]> {
    const lists = chunksOf(names, IDS_PER_CALL).map((AutoScalingGroupNames) =>
      describeGroups(this.#api, { AutoScalingGroupNames }),
    );
    return (await Promise.all(lists)).flat().map(listingOf);
  }

  async resize(AutoScalingGroupName: string, { min, max, desired }: Sizes): Promise<void> {
    await this.#api.call("autoscaling:UpdateAutoScalingGroup", (client) =>
      client.updateAutoScalingGroup({ AutoScalingGroupName, MinSize: min, MaxSize: max, DesiredCapacity: desired }),
    );
  }

  async setRetention(AutoScalingGroupName: string, retains: boolean): Promise<void> {
    const InstanceLifecyclePolicy = {
      RetentionTriggers: { TerminateHookAbandon: retains ? "retain" : "terminate" },
    } as const;
    await this.#api.call("autoscaling:UpdateAutoScalingGroup", (client) =>
      client.updateAutoScalingGroup({ AutoScalingGroupName, InstanceLifecyclePolicy }),
    );
  }

  async untag(ResourceId: string, Key: string): Promise<void> {
    await this.#api.call("autoscaling:DeleteTags", (client) =>
      client.deleteTags({ Tags: [{ ResourceId, ResourceType: "auto-scaling-group", Key }] }),
    );
  }

  async unprotect(AutoScalingGroupName: string, instanceIds: readonly string[]): Promise<void> {
    for (const InstanceIds of chunksOf(instanceIds, IDS_PER_CALL)) {
      await this.#api.call("autoscaling:SetInstanceProtection", (client) =>
        client.setInstanceProtection({ AutoScalingGroupName, InstanceIds, ProtectedFromScaleIn: false }),
      );
    }
  }

  async rollBackRefresh(AutoScalingGroupName: string): Promise<void> {
    await this.#api.call("autoscaling:RollbackInstanceRefresh", (client) =>
      client.rollbackInstanceRefresh({ AutoScalingGroupName }),
    );
  }

  async launchFrom(AutoScalingGroupName: string, spec: LaunchSpec): Promise<void> {
    const [group] = await describeGroups(this.#api, {
      AutoScalingGroupNames: [AutoScalingGroupName],
      IncludeInstances: false,
    });
    const { configurationName: LaunchConfigurationName } = spec;
    const source = LaunchConfigurationName ? { LaunchConfigurationName } : configurationOf(spec, group);
    await this.#api.call("autoscaling:UpdateAutoScalingGroup", (client) =>
      client.updateAutoScalingGroup({ AutoScalingGroupName, ...source }),
    );
  }

  addVersion(template: TemplateRef, imageId: string): Promise<string> {
    return this.#ec2.addVersion(template, imageId);
  }

  async deleteHook(AutoScalingGroupName: string, LifecycleHookName: string): Promise<void> {
    await this.#api.call("autoscaling:DeleteLifecycleHook", (client) =>
      client.deleteLifecycleHook({ AutoScalingGroupName, LifecycleHookName }),
    );
  }
}
