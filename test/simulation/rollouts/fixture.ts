import type { GroupOptions } from "../../lab/aws/cloud.ts";
import { DRAIN } from "../fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { Simulation } from "../simulation.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import type { Setup, World } from "../world/world.ts";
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

/** A running controller under the checker, and groups whose launch templates have a version 2 that nothing runs yet. */
export async function rolloutFixture(groups = [group("blue")], setup: Partial<Setup> = {}) {
  const simulation = await Simulation.start({ groups, apps: [web(4)], ...setup });
  const { world } = simulation;
  const cutOff: string[] = [];
  world.cloud.on("poweredOff", ({ id }) => {
    const node = world.api.nodeOf(id);
    cutOff.push(...(node ? world.api.podsOn(node.name) : []).map(({ name }) => name));
  });
  for (const { name, launchConfiguration } of groups) if (!launchConfiguration) newVersion(world, name);
  return Object.assign(world, { simulation, cutOff, firstIds: world.instances().map(({ id }) => id) });
}

export type RolloutFixture = Awaited<ReturnType<typeof rolloutFixture>>;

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

/** Stops the controller for good, and lets its Lease expire. */
export async function uninstall(world: RolloutFixture) {
  for (const replica of world.running()) world.faults.freeze(replica, 1000 * HOUR);
  await pass(world, MINUTE);
}

/** Suspended processes and lastcall's tags, and every taint, cordon, annotation, condition and exclusion label on a running node. */
export function leftoversIn({ cloud, api, kubelets }: World): string[] {
  const leftovers: string[] = [];
  for (const { name, suspended, tags } of cloud.groups()) {
    leftovers.push(...suspended);
    if (tags.has("lastcall/rollout")) leftovers.push(`tag on ${name}`);
  }
  for (const { name, instanceId, taints, annotations, labels, cordoned, lifecycleConditions = [] } of api.nodes.all()) {
    if (!kubelets.isAlive(instanceId)) continue;
    leftovers.push(...taints.map(({ key }) => key), ...Object.keys(annotations));
    leftovers.push(...lifecycleConditions.map(({ type }) => type));
    leftovers.push(...Object.keys(labels).filter((key) => key.includes("exclude-from")));
    if (cordoned) leftovers.push(`cordon on ${name}`);
  }
  return leftovers;
}

/** All that a rollout could have changed, once things have settled. */
export async function outcomeOf(world: RolloutFixture) {
  await pass(world, 3 * MINUTE);
  const summary: Record<string, string> = {};
  for (const { name, min, max, desired } of world.cloud.groups()) {
    const members = world.cloud
      .instancesOf(name)
      .map(({ id, template }) => (world.firstIds.includes(id) ? "old" : `v${template?.version}`));
    summary[name] = [`${min}/${max}/${desired}`, ...members.sort()].join(" ");
  }
  const harm = [...world.cutOff, ...world.api.pods.all().flatMap(({ ready, name }) => (ready ? [] : name))];
  return { ...summary, leftovers: leftoversIn(world), harm };
}

export const clean = (groups: Record<string, unknown>) => ({ leftovers: [], harm: [], ...groups });
