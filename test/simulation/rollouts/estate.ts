import type { GroupOptions } from "../../lab/aws/cloud.ts";
import { DRAIN } from "../fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { MINUTE } from "../world/clock.ts";
import { type Setup, World } from "../world/world.ts";
import { pass } from "./operator.ts";

export const group = (name: string, options: Partial<GroupOptions> = {}): GroupOptions => ({
  name,
  tags: OUR_TAGS,
  desired: 3,
  hooks: [DRAIN],
  launchTemplate: { version: "1" },
  ...options,
});

export const web = (replicas: number) => ({ name: "web", replicas, budgets: [1] });

/** A running controller, and groups whose launch templates have a version 2 that nothing runs yet. */
export async function estate(groups = [group("blue")], setup: Partial<Setup> = {}) {
  const world = new World({ groups, apps: [web(4)], ...setup });
  const cutOff: string[] = [];
  world.cloud.on("poweredOff", ({ id }) => {
    const node = world.api.nodeOf(id);
    cutOff.push(...(node ? world.api.podsOn(node.name) : []).map(({ name }) => name));
  });
  await world.start();
  for (const { name } of groups) newVersion(world, name);
  return Object.assign(world, { cutOff, firstIds: world.instances().map(({ id }) => id) });
}

export type Estate = Awaited<ReturnType<typeof estate>>;

export function newVersion({ cloud }: World, LaunchTemplateName: string) {
  const LaunchTemplateData = { ImageId: `ami-${cloud.clock.now()}` };
  cloud.apply("ec2", "CreateLaunchTemplateVersion", { LaunchTemplateName, LaunchTemplateData });
}

/** Makes the machines of version 2 fail to join. */
export function spoilVersion2({ cloud, kubelets }: World) {
  cloud.on("poweredOn", ({ id, template }) => String(template?.version) === "2" && kubelets.kill(id));
}

export function refreshesOf({ cloud }: World, AutoScalingGroupName = "blue"): string[] {
  const { InstanceRefreshes } = cloud.apply("autoscaling", "DescribeInstanceRefreshes", { AutoScalingGroupName });
  return InstanceRefreshes.map(({ Status }: { Status: string }) => Status);
}

/** All that a rollout could have changed, once things have settled. */
export async function outcomeOf(world: Estate) {
  await pass(world, 3 * MINUTE);
  const groups = world.cloud.apply("autoscaling", "DescribeAutoScalingGroups").AutoScalingGroups;
  const summary: Record<string, string> = {};
  const leftovers: string[] = [];
  for (const { AutoScalingGroupName: name, MinSize, MaxSize, DesiredCapacity, Instances, ...rest } of groups) {
    const members = world.cloud
      .instancesOf(name)
      .map(({ id, template }) => (world.firstIds.includes(id) ? "old" : `v${template?.version}`));
    summary[name] = [`${MinSize}/${MaxSize}/${DesiredCapacity}`, ...members.sort()].join(" ");
    leftovers.push(...world.cloud.group(name).suspended);
    if (rest.Tags.some(({ Key }: { Key: string }) => Key === "lastcall/rollout")) leftovers.push(`tag on ${name}`);
  }
  for (const { name, taints, annotations, cordoned } of world.api.nodes.all()) {
    leftovers.push(...taints.map(({ key }) => key), ...Object.keys(annotations));
    if (cordoned) leftovers.push(`cordon on ${name}`);
  }
  const harm = [...world.cutOff, ...world.api.pods.all().flatMap(({ ready, name }) => (ready ? [] : name))];
  return { ...summary, leftovers, harm };
}

export const clean = (groups: Record<string, unknown>) => ({ leftovers: [], harm: [], ...groups });
