import * as fc from "fast-check";
import { expect, test } from "vitest";
import { DRAIN, READY, simulate } from "./simulation.ts";

const healthy = (min: number, max?: number) => ({ MinHealthyPercentage: min, MaxHealthyPercentage: max });
const VERSION_2 = { LaunchTemplate: { LaunchTemplateName: "workers", Version: "2" } };

function publishVersion({ cloud }: ReturnType<typeof simulate>) {
  cloud.apply("ec2", "CreateLaunchTemplateVersion", {
    LaunchTemplateName: "workers",
    LaunchTemplateData: { ImageId: "ami-2" },
  });
}

test("any refresh replaces each instance once and stays within its bounds", async () => {
  const sizes = fc.record({
    desired: fc.integer({ min: 1, max: 30 }),
    min: fc.nat(100),
    room: fc.nat(100),
    waits: fc.boolean(),
  });
  const property = fc.property(sizes, ({ desired, min, room, waits }) => {
    const max = Math.max(100, min + room);
    const hooks = [{ ...DRAIN, defaultResult: "CONTINUE" as const }];
    const { cloud, group, api, pass, instances, inState } = simulate(
      { desired, hooks },
      { pendingMs: 7000, refreshWaitsForHooks: waits },
    );
    const low = Math.ceil((desired * min) / 100);
    const high = Math.max(low + 1, Math.floor((desired * max) / 100));
    cloud.on("stateChanged", () => {
      expect(group.inService.size).toBeGreaterThanOrEqual(low);
      expect(group.active.size).toBeLessThanOrEqual(high);
    });
    api("StartInstanceRefresh", { Preferences: { ...healthy(min, max), InstanceWarmup: 5 } });
    pass(3000);
    expect(group.refreshes[0]).toMatchObject({ Status: "Successful", PercentageComplete: 100, InstancesToUpdate: 0 });
    expect(instances.every(({ state }) => state === "Terminated")).toBe(true);
    expect([inState("InService").length, group.activities.length]).toEqual([desired, 3 * desired]);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each([
  { preferences: healthy(90), desired: 4, leaving: 1, launching: 1 },
  { preferences: healthy(90, 100), desired: 4, leaving: 0, launching: 1 },
  { preferences: healthy(90, 120), desired: 100, leaving: 10, launching: 30 },
  { preferences: healthy(0), desired: 4, leaving: 4, launching: 4 },
])("the first batch of $desired at $preferences", ({ preferences, desired, leaving, launching }) => {
  const { api, inState } = simulate({ desired, hooks: [DRAIN, READY] });
  api("StartInstanceRefresh", { Preferences: preferences });
  expect([inState("Terminating:Wait").length, inState("Pending:Wait").length]).toEqual([leaving, launching]);
});

test.each([
  [false, 4],
  [true, 1],
])("with refreshWaitsForHooks %s, %i hooks are open at once", (refreshWaitsForHooks, open) => {
  const { api, inState, group } = simulate({ desired: 4, hooks: [DRAIN] }, { refreshWaitsForHooks });
  api("StartInstanceRefresh");
  expect(inState("Terminating:Wait")).toHaveLength(open);
  expect(group.refreshes[0]).toMatchObject({
    Status: "InProgress",
    StatusReason: expect.stringContaining("terminating"),
  });
});

test("checkpoints pause, baking follows, and each step is announced", () => {
  const { api, pass, group, messages } = simulate({ desired: 4 });
  api("StartInstanceRefresh", {
    Preferences: { CheckpointPercentages: [50, 100], CheckpointDelay: 600, BakeTime: 60 },
  });
  pass(599);
  expect(group.refreshes[0]).toMatchObject({
    PercentageComplete: 50,
    StatusReason: expect.stringContaining("checkpoint"),
  });
  pass(1);
  expect(group.refreshes[0].Status).toBe("Baking");
  pass(60);
  const steps = messages.flatMap((message) => `${message["detail-type"]}`.split("Instance Refresh ").slice(1));
  expect(steps).toEqual(["Started", "Checkpoint Reached", "Checkpoint Reached", "Started Baking", "Succeeded"]);
});

test("skip matching replaces only what $Latest has left behind", () => {
  const lab = simulate();
  publishVersion(lab);
  lab.api("SetDesiredCapacity", { DesiredCapacity: 3 });
  const current = lab.inState("InService")[2];
  lab.api("StartInstanceRefresh", { Preferences: { SkipMatching: true } });
  expect(lab.inState("InService").map(({ template }) => template?.version)).toEqual([2, 2, 2]);
  expect(current.state).toBe("InService");
});

test.each([
  ["Successful", "2"],
  ["RollbackSuccessful", "1"],
])("after %s the group and its instances are on version %s", (status, version) => {
  const lab = simulate({ desired: 4, launchTemplate: { version: "1" }, warmupSeconds: 10 });
  publishVersion(lab);
  lab.api("StartInstanceRefresh", { DesiredConfiguration: VERSION_2 });
  lab.pass(15);
  if (status === "RollbackSuccessful") lab.api("RollbackInstanceRefresh");
  lab.pass(100);
  expect([lab.group.refreshes[0].Status, lab.group.source.LaunchTemplate?.Version]).toEqual([status, version]);
  expect(lab.inState("InService").map(({ template }) => `${template?.version}`)).toEqual(Array(4).fill(version));
});

test("a cancelled refresh waits for its open hook and undoes nothing", () => {
  const { api, first, complete, group, inState } = simulate({ hooks: [DRAIN], warmupSeconds: 10 });
  api("StartInstanceRefresh");
  api("CancelInstanceRefresh");
  expect(group.refreshes[0].Status).toBe("Cancelling");
  complete(first.id);
  expect([group.refreshes[0].Status, inState("InService").length]).toEqual(["Cancelled", 2]);
});

test.each([
  ["Wait", "Failed", "InService"],
  ["Ignore", "Successful", "InService"],
  ["Refresh", "Successful", "Terminated"],
])("told to %s a protected instance, the refresh ends %s", (ScaleInProtectedInstances, status, state) => {
  const { api, first, pass, group } = simulate();
  api("SetInstanceProtection", { InstanceIds: [first.id], ProtectedFromScaleIn: true });
  api("StartInstanceRefresh", { Preferences: { ScaleInProtectedInstances } });
  pass(3600);
  expect([group.refreshes[0].Status, first.state]).toEqual([status, state]);
});

test("the warm pool is refreshed after the group", () => {
  const { api, instances, pass, group, inState } = simulate({ desired: 1, max: 2, warmPool: {}, warmupSeconds: 10 });
  api("StartInstanceRefresh");
  expect(instances.map(({ state }) => state)).toEqual(["Terminated", "Warmed:Stopped"]);
  pass(10);
  expect([instances[1].state, inState("Warmed:Stopped").length, group.refreshes[0].Status]).toEqual([
    "Warmed:Terminated",
    1,
    "Successful",
  ]);
});

test("replacing a root volume keeps the instance and runs both hooks", () => {
  const { cloud, api, first, complete, group, messages } = simulate({
    desired: 1,
    hooks: [DRAIN, READY],
    overrides: [{ InstanceType: "m5.large", ImageId: "ami-1" }],
  });
  const reasons: string[] = [];
  cloud.on("poweredOff", (_, reason) => reasons.push(reason));
  api("StartInstanceRefresh", { Strategy: "ReplaceRootVolume" });
  expect([first.state, messages.at(-1)?.Action]).toEqual(["ReplacingRootVolume:Wait", "ReplaceRootVolume"]);
  complete(first.id);
  complete(first.id, "ready");
  expect([cloud.instancesOf("workers"), reasons, group.refreshes[0].Status]).toEqual([
    [first],
    ["rootVolume"],
    "Successful",
  ]);
});
