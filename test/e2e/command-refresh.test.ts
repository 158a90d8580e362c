import type { Lab } from "../lab/lab.ts";
import { marksIn, newVersion, operatorWrites, runForJson, start, versionsOf } from "./support/commands.ts";
import { expect, test, until } from "./support/fixture.ts";
import { routeRefreshEvents } from "./support/replacement.ts";

async function blueAtVersion1(lab: Lab, options: Parameters<Lab["group"]>[1] = {}) {
  const blue = await lab.group("blue", { launchTemplate: { version: "1" }, ...options });
  newVersion(lab);
  return blue;
}

test("refresh moves a group to a version after a canary, and survives kill -9", async ({ lab }) => {
  const blue = await blueAtVersion1(lab, { nodes: { joinMs: 300 } });
  await lab.apps.deployment("web", { on: blue.map(({ node }) => node), budget: { maxUnavailable: 1 } });
  await lab.startController();
  const line = "refresh blue --version 2 --canary-wait 1s";

  const first = start(lab, line);
  await first.until(() => blue.some(lab.isWaiting));
  await first.kill();

  expect(await runForJson(lab, line)).toMatchObject({ code: 0, command: "refresh", result: "done" });
  expect(operatorWrites(lab).filter(({ action }) => action === "StartInstanceRefresh")).toMatchObject([
    {
      input: {
        DesiredConfiguration: { LaunchTemplate: { Version: "2" } },
        Preferences: {
          MinHealthyPercentage: 100,
          SkipMatching: true,
          AutoRollback: true,
          CheckpointPercentages: [33, 66, 100],
        },
      },
    },
  ]);
  expect(versionsOf(lab)).toEqual([2, 2, 2]);
  expect(lab.observer.app("web").lowestReady).toBe(2);
  expect(lab.cloud.group("blue").tags.has("lastcall/rollout")).toBe(false);
});

test("refresh rolls back a version whose canary does not join, and no pod is cut off", async ({ lab }) => {
  const blue = await blueAtVersion1(lab);
  lab.machines.configure("blue", { joinMs: "never" }, 2);
  await lab.apps.deployment("web", { on: blue.map(({ node }) => node) });
  await lab.startController();

  const { code, stdout } = await start(lab, "refresh blue --version 2 --join-timeout 2s").exited;

  expect(stdout).toMatch(/^Halted: after 2s, i-\w+ of blue is not Ready.*\nAWS is rolling blue back to version 1\./m);
  expect(code).toBe(4);
  await expect.poll(() => versionsOf(lab)).toEqual([1, 1, 1]);
  expect(lab.machinesOf("blue")).toEqual(expect.arrayContaining(blue.slice(1)));
  expect(lab.observer.cutOff).toEqual([]);
});

test("refresh warns of a volume's only zone, and halts with the pod still serving if AWS launches elsewhere", async ({
  lab,
}) => {
  const [a] = await blueAtVersion1(lab, { desired: 1 });
  await lab.disks.create("data-db-0", { zone: lab.cloud.instance(a.id).zone });
  await lab.apps.statefulSet("db", { on: [a.node], withDisks: true });
  // The rollback launches in the volume's zone, and the pod would rightly move as soon as that node joined.
  lab.machines.configure("blue", { joinMs: "never" }, 1);
  await lab.startController();

  const ending = await runForJson(lab, "refresh blue --version 2 --room-timeout 2s");

  expect(ending).toMatchObject({ code: 4, result: "halted", reason: expect.stringContaining("default/db-0") });
  expect(ending.findings).toContainEqual(expect.objectContaining({ code: "one-zone" }));
  await until(() => lab.machinesOf("blue").length === 3, { what: "the rollback's instance" });
  expect([lab.observer.app("db").lowestReady, lab.isWaiting(a)]).toEqual([1, true]);
});

test("refresh asks what to do with protected and standby instances, and skipping them is no success", async ({
  lab,
}) => {
  const [a] = await blueAtVersion1(lab, { desired: 2, protect: true });
  const standby = { AutoScalingGroupName: "blue", InstanceIds: [a.id], ShouldDecrementDesiredCapacity: true };
  lab.cloud.apply("autoscaling", "EnterStandby", standby);
  await lab.startController();
  const line = "refresh blue --version 2";

  expect(await runForJson(lab, line)).toMatchObject({
    code: 3,
    findings: [{ code: "protected" }, { code: "standby" }],
  });
  expect(operatorWrites(lab)).toEqual([]);

  const ending = await runForJson(lab, `${line} --protected refresh --standby ignore --canary-wait 0`);
  expect(ending).toMatchObject({ code: 4, reason: `the refresh is over, but ${a.id} of blue is still outdated` });
});

test("refresh --cancel lifts only our marks, and what is already leaving still drains", async ({ lab }) => {
  const [a, , c] = await blueAtVersion1(lab, { launchTemplate: { version: "$Latest" } });
  await lab.kubectl("cordon", c.node);
  routeRefreshEvents(lab);
  await lab.startController();
  expect(await runForJson(lab, "refresh blue --no-wait")).toMatchObject({
    code: 0,
    findings: [{ code: "no-rollback" }],
  });
  await until(() => marksIn(lab).some((mark) => mark.endsWith("lastcall-outdated")));

  const rival = await start(lab, "rotate --group blue").exited;
  expect(rival).toMatchObject({ code: 1, stderr: expect.stringContaining("in the middle of an instance refresh") });
  expect(await runForJson(lab, "refresh blue --cancel")).toMatchObject({ code: 0 });

  await lab.untilGone(a);
  await expect.poll(() => marksIn(lab)).toEqual([`cordon on ${c.node}`]);
  expect(versionsOf(lab)).toEqual([1, 1, 2]);
});

test("the controller starts a refresh of a drifted group that has the auto-refresh tag", async ({ lab }) => {
  const tags = { [lab.ownership.tag]: "owned", "lastcall/auto-refresh": "true" };
  const blue = await blueAtVersion1(lab, { desired: 1, tags, launchTemplate: { version: "$Latest" } });
  await lab.startController();

  await lab.untilGone(...blue);
  expect(versionsOf(lab)).toEqual([2]);
});
