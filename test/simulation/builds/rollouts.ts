/** Every kind of rollout from version 1 of `blue`'s launch template to version 2, and the ways back from each. */
import { AwsError } from "../../lab/aws/cloud.ts";
import { group } from "../rollouts/fixture.ts";
import type { CheckedWorld, Command } from "../rollouts/operator.ts";
import { aborting, cutover, Operator, pass, refresh, rotate, run } from "../rollouts/operator.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";

export interface Rollout {
  /** The ASG of the new nodes. */
  group?: string;
  /** A command that has to be run again after it has halted. */
  command?: Command;
  start?(world: CheckedWorld): unknown;
  /** Ends whatever of it would outlast a way back. */
  stop?(world: CheckedWorld): unknown;
  /** Where `refresh --rollback` is not the way. */
  undo?(world: CheckedWorld): unknown;
}

const onBlue = ({ cloud }: CheckedWorld, action: string, input = {}) =>
  cloud.apply("autoscaling", action, { AutoScalingGroupName: "blue", ...input });
const at = (Version: string) => ({ LaunchTemplate: { LaunchTemplateName: "blue", Version } });
export const useVersion = (world: CheckedWorld, version: string) =>
  onBlue(world, "UpdateAutoScalingGroup", at(version));

function setTag({ cloud }: CheckedWorld, Key: string, Value: string) {
  const tag = { ResourceId: "blue", ResourceType: "auto-scaling-group", Key, Value, PropagateAtLaunch: false };
  cloud.apply("autoscaling", "CreateOrUpdateTags", { Tags: [tag] });
}

const plainRefresh = (Preferences: object, version = "2"): Rollout => ({
  start(world) {
    useVersion(world, version);
    onBlue(world, "StartInstanceRefresh", { Preferences });
  },
});

/** As CloudFormation does with no signals: the next instance goes a fixed time after the last has, whatever became of it. */
function updateOneByOne(world: CheckedWorld) {
  const { cloud, clock } = world;
  useVersion(world, "2");
  function next() {
    const instances = cloud.instancesOf("blue");
    const old = instances.find(({ state, template }) => state === "InService" && template.version === 1);
    if (old === undefined || cloud.launchesLike(old.id)) return;
    if (instances.every(({ state }) => state === "InService"))
      onBlue(world, "TerminateInstanceInAutoScalingGroup", {
        InstanceId: old.id,
        ShouldDecrementDesiredCapacity: false,
      });
    clock.after(45 * SECOND, next);
  }
  next();
}

function addGreen({ cloud, setup }: CheckedWorld, desired: number) {
  cloud.createGroup({
    ...setup.groups[0],
    ...group("green", { desired, launchTemplate: { name: "blue", version: "2" } }),
    hooks: setup.groups[0].hooks,
  });
}

const CUTOVER = cutover({ soak: "1m", force: "true" });
const ROTATION = rotate({ group: "blue", outdated: "true", force: "true" });
export const ROLLBACK = refresh(["blue"], { rollback: "true" });

export const ROLLOUTS = {
  "refresh at AWS's defaults": plainRefresh({ InstanceWarmup: 300 }),
  "refresh that launches first": plainRefresh({
    MinHealthyPercentage: 100,
    MaxHealthyPercentage: 110,
    InstanceWarmup: 60,
  }),
  "refresh of half at once": plainRefresh({ MinHealthyPercentage: 50, InstanceWarmup: 120 }, "$Latest"),
  "refresh with no warm-up": plainRefresh(
    { MinHealthyPercentage: 100, MaxHealthyPercentage: 150, SkipMatching: true },
    "$Latest",
  ),
  "refresh with a desired configuration": {
    start: (world) =>
      onBlue(world, "StartInstanceRefresh", { DesiredConfiguration: at("2"), Preferences: { InstanceWarmup: 90 } }),
  },
  "lastcall refresh": { command: refresh(["blue"], { version: "2", force: "true" }) },
  "auto-refresh": {
    start(world) {
      useVersion(world, "2");
      setTag(world, "lastcall/auto-refresh", "true");
    },
    stop: (world) => setTag(world, "lastcall/auto-refresh", "false"),
  },
  "rolling update": { start: updateOneByOne },
  policy: {
    start(world) {
      useVersion(world, "2");
      const { api, cloud, clock } = world;
      const createdAtMs = clock.now() - 480 * HOUR;
      function age() {
        for (const { uid, instanceId } of api.nodes.all())
          if (cloud.instance(instanceId).template.version === 1) api.nodes.update(uid, { createdAtMs });
      }
      age();
      // For one that was still booting.
      clock.after(MINUTE, age);
      setTag(world, "lastcall/max-age", "14d");
    },
    stop: (world) => setTag(world, "lastcall/max-age", "90d"),
  },
  rotate: {
    start: (world) => useVersion(world, "2"),
    command: ROTATION,
    stop: (world) => run(world, aborting(ROTATION)),
  },
  cutover: {
    group: "green",
    start: (world) => addGreen(world, 0),
    command: CUTOVER,
    undo: (world) => run(world, aborting(CUTOVER)),
  },
  "scale to zero": {
    group: "green",
    start(world) {
      addGreen(world, world.setup.groups[0].desired);
      world.clock.after(MINUTE, () => world.cloud.setDesired("blue", 0));
    },
    undo({ cloud, setup }) {
      cloud.setDesired("blue", setup.groups[0].desired);
      cloud.setDesired("green", 0);
    },
  },
} satisfies Record<string, Rollout>;

/** As the AWS CLI and Terraform send it, which waits for the instances that are on their way. */
function cancelPlainly(world: CheckedWorld) {
  try {
    onBlue(world, "CancelInstanceRefresh");
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
  }
}

/** How long Terraform waits for a cancellation. */
const TERRAFORM_PATIENCE_MS = 15 * MINUTE;

/** Each resolves to why it failed, if it did. */
export const WAYS_BACK = {
  async rollback(world: CheckedWorld) {
    const { result, reason } = (await run(world, ROLLBACK)) ?? { result: "no end" };
    return result === "done" ? undefined : `refresh --rollback ended with ${result}: ${reason}`;
  },
  async "cancel, then rollback"(world: CheckedWorld) {
    cancelPlainly(world);
    await pass(world, 3 * MINUTE);
    return WAYS_BACK.rollback(world);
  },
  async "rollback, killed and run again"(world: CheckedWorld) {
    await new Operator(world, ROLLBACK, world.random.between(1, 3) | 0).ended();
    await pass(world, world.random.between(0, 2 * MINUTE));
    return WAYS_BACK.rollback(world);
  },
  async "revert in Terraform"(world: CheckedWorld) {
    const blue = world.cloud.group("blue");
    // Terraform names no desired configuration unless it is to roll back, and AWS would refuse its update during one.
    if (blue.refresh?.record.DesiredConfiguration) return WAYS_BACK.rollback(world);
    world.cloud.apply("ec2", "CreateLaunchTemplateVersion", {
      LaunchTemplateName: "blue",
      SourceVersion: "1",
      LaunchTemplateData: {},
    });
    useVersion(world, "3");
    cancelPlainly(world);
    if (!(await pass(world, TERRAFORM_PATIENCE_MS, () => blue.refresh === undefined)))
      return "the cancellation outlasted Terraform's patience";
    onBlue(world, "StartInstanceRefresh", { Preferences: { InstanceWarmup: 60, SkipMatching: true } });
    return undefined;
  },
};
