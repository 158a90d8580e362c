import { grantedActions, NEEDS_NO_GRANT } from "../infra/support/granted.ts";
import type { GroupOptions } from "../lab/aws/cloud.ts";
import { type Lab, OPERATOR_KEY_ID } from "../lab/lab.ts";
import { ask, NO_SETTINGS } from "./support/asking.ts";
import { marksIn, newVersion, operatorWrites, runForJson, start, versionsOf } from "./support/commands.ts";
import { expect, test, until } from "./support/fixture.ts";
import { routeRefreshEvents, startRefresh } from "./support/replacement.ts";

/** A pod that crashes is believed after 15 s, which is the least, and not after two minutes. */
const FLAGS = ["--room-timeout", "20s"];
const GOOD_AMI = "ami-1";

const isSuspended = ({ cloud }: Lab) => cloud.group("blue").suspended.has("InstanceRefresh");
/** A pod that has been given a copy may serve beside it. */
const isWhole = ({ cluster, observer }: Lab) => cluster.readyCount("web") >= observer.app("web").replicas;
const refreshStatus = ({ cloud }: Lab) => cloud.group("blue").refreshes[0].Status;

/** Two pods of `web` on each node. The ASG is on `$Latest`, so AWS could not roll a refresh back. */
async function blue(lab: Lab, options: Partial<GroupOptions> = {}) {
  const old = await lab.group("blue", { launchTemplate: { version: "$Latest", imageId: GOOD_AMI }, ...options });
  const on = old.map(({ node }) => node);
  await lab.apps.deployment("web", { on: [...on, ...on] });
  routeRefreshEvents(lab);
  return old;
}

async function refreshUntilBraked(lab: Lab) {
  const controller = await lab.startController({ flags: FLAGS, trialPeriod: "3s" });
  await startRefresh(lab, { InstanceWarmup: 8 });
  await controller.untilLogged("BrakeApplied");
  // The commands read the Lease, which a change takes a renewal to reach.
  await until(async () => isSuspended(lab) && (await ask(lab, ["status"])).includes("Brake:"));
  await until(() => isWhole(lab));
  return controller;
}

function brakeOnVersion2(lab: Lab) {
  lab.crashAppsOn("blue", 2);
  newVersion(lab);
  return refreshUntilBraked(lab);
}

test.for([true, false])(
  "an AMI on which pods crash stops a refresh of six nodes, and the command that is printed goes back (AWS waits for hooks: %s)",
  async (waitsForHooks, { lab }) => {
    lab.cloud.switches.refreshWaitsForHooks = waitsForHooks;
    const old = await blue(lab, { desired: 6 });

    const controller = await brakeOnVersion2(lab);

    const isOnNewNode = ({ spec, metadata }) =>
      !metadata.deletionTimestamp && !old.some(({ node }) => node === spec.nodeName);
    // One may stay, to show whether it recovers.
    await until(() => lab.cluster.podsOf("web").filter(isOnNewNode).length <= 1);
    expect(lab.observer.closedHooks).toEqual([]);
    const [from, to] = [`version 1 of blue with ${GOOD_AMI}`, "version 2 of blue with ami-2"];
    const next = "lastcall refresh blue --rollback";
    expect(await controller.metric("lastcall_brakes")).toBe(1);
    expect(await controller.metric("lastcall_brake_info", { group: "blue", from, to, next })).toBe(1);
    await expect.poll(() => ask(lab, ["history"]), { timeout: 10_000 }).toContain("BrakeApplied");
    const [status, why, doctor] = await Promise.all([
      ask(lab, ["status"], NO_SETTINGS),
      ask(lab, ["why"], NO_SETTINGS),
      lab.lastcall(["doctor"]).exited,
    ]);
    for (const text of [from, to, next, "Deployment default/web"]) {
      expect(status, status).toContain(text);
      expect(why).toContain(text);
    }
    expect(why).toMatch(/^group blue: brake\n.*\(CrashLoopBackOff\).*lastcall resume --brake blue\n/s);
    expect(doctor.stdout).toContain("lastcall why blue");
    expect(doctor.stdout).toMatch(/ok +leftovers/);

    expect(await start(lab, next.replace("lastcall ", "")).exited).toMatchObject({ code: 0 });

    expect(versionsOf(lab)).toEqual(Array(6).fill(1));
    expect(lab.cloud.group("blue").source.LaunchTemplate.Version).toBe("1");
    expect([refreshStatus(lab), lab.cluster.readyCount("web"), lab.observer.cutOff]).toEqual(["Cancelled", 12, []]);
    expect(lab.observer.app("web").lowestReady).toBeGreaterThanOrEqual(9);
    await expect.poll(() => marksIn(lab)).toEqual([]);
    expect(await controller.metric("lastcall_brakes")).toBe(0);
    expect(await controller.metric("lastcall_brake_info")).toBe(0);
  },
);

test("nodes of the old build that join late are not taken for the new build", async ({ lab }) => {
  await blue(lab);
  const controller = await lab.startController({ flags: FLAGS, trialPeriod: "3s" });
  lab.machines.configure("blue", { joinMs: 3000 }, 1);
  lab.machines.configure("blue", { joinMs: 5000 }, 2);
  lab.cloud.setDesired("blue", 5);
  await until(() => lab.machinesOf("blue").length === 5);
  lab.crashAppsOn("blue", 2);
  newVersion(lab);

  await startRefresh(lab, { MinHealthyPercentage: 100, MaxHealthyPercentage: 120, InstanceWarmup: 8 });

  const { msg } = await controller.untilLogged("BrakeApplied");
  expect(msg).toMatch(/old nodes \(version 1 .*new nodes of blue \(version 2 /);
});

test("going back to an AMI that a parameter no longer names takes the nodes' roles, and changes nothing without", async ({
  lab,
}) => {
  const publish = (Value: string) => lab.cloud.apply("ssm", "PutParameter", { Name: "/ami", Value });
  const grant = (variant?: "with node roles") =>
    lab.cloud.policies.set(OPERATOR_KEY_ID, new Set([...grantedActions("operator", variant), NEEDS_NO_GRANT]));
  publish(GOOD_AMI);
  await blue(lab, { launchTemplate: { imageId: "resolve:ssm:/ami" } });
  publish("ami-2");
  lab.crashAppsOn("blue", 1);
  await refreshUntilBraked(lab);
  lab.onClose(() => lab.cloud.policies.delete(OPERATOR_KEY_ID));

  grant();
  const callsBefore = lab.cloud.calls.length;
  const denied = await start(lab, "refresh blue --rollback").exited;

  expect(denied.code).toBe(1);
  expect(denied.stderr).toMatch(/ec2:CreateLaunchTemplateVersion.*node_role_arns/);
  const writes = operatorWrites(lab).filter((call) => lab.cloud.calls.indexOf(call) >= callsBefore);
  expect(writes.filter(({ error }) => !error)).toEqual([]);
  expect([refreshStatus(lab), isSuspended(lab)]).toEqual(["InProgress", true]);

  grant("with node roles");
  expect(await runForJson(lab, "refresh blue --rollback")).toMatchObject({ code: 0 });

  expect(lab.cloud.instancesOf("blue").map(({ imageId }) => imageId)).toEqual(Array(3).fill(GOOD_AMI));
  expect(lab.observer.cutOff).toEqual([]);
});

test("a plain cancellation under the brake ends, though a hook is still held", async ({ lab }) => {
  const old = await blue(lab);
  const controller = await brakeOnVersion2(lab);

  await lab.aws("autoscaling", "cancel-instance-refresh", "--auto-scaling-group-name", "blue");

  await until(() => refreshStatus(lab) === "Cancelled" && !isSuspended(lab));
  expect(lab.awsCalls("CancelInstanceRefresh")).toMatchObject([{ input: { WaitForTransitioningInstances: false } }]);
  expect(old.filter(lab.isWaiting)).toHaveLength(1);
  expect([isWhole(lab), await controller.metric("lastcall_brakes")]).toEqual([true, 1]);
});

test("resume --brake has the controller resume the refresh", async ({ lab }) => {
  await blue(lab);
  await brakeOnVersion2(lab);

  const { code, stdout, stderr } = await lab.lastcall(["resume", "--brake", "BLUE", "--yes", "--output", "json"])
    .exited;

  expect(code, stdout + stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ brakes: [{ group: "blue", stage: "stopped" }], resumed: [] });
  await until(() => lab.awsCalls("ResumeProcesses").at(-1)?.atMs > lab.awsCalls("SuspendProcesses").at(-1).atMs);
});

test("resume --brake resumes the refresh itself when the controller and its Lease are gone", async ({ lab }) => {
  await blue(lab);
  const controller = await brakeOnVersion2(lab);
  await controller.kill();
  await lab.kubectl("delete", "leases", "--all-namespaces", "--field-selector", "metadata.name=lastcall");

  const { code, stdout } = await lab.lastcall(["resume", "--brake", "blue", "--yes"], NO_SETTINGS).exited;

  expect({ code, isSuspended: isSuspended(lab) }).toEqual({ code: 0, isSuspended: false });
  expect(stdout).toContain("No controller is running");
});
