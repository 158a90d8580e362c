import { expect, test } from "vitest";
import { between, DRAIN, READY } from "../fixture.ts";
import { MINUTE } from "../world/clock.ts";
import { ABANDONED, CONTINUED, group, policyFixture } from "./fixture.ts";

const groups = [group("blue", { hooks: [DRAIN, READY] })];
const LAUNCH_FIRST = { MinHealthyPercentage: 100, MaxHealthyPercentage: 140, InstanceWarmup: 0 };
const TERMINATE_FIRST = { MinHealthyPercentage: 60, InstanceWarmup: 3600 };

function refreshToBadImage(s, Preferences: object) {
  s.stallBoots();
  const version = { LaunchTemplateName: "blue", LaunchTemplateData: { ImageId: "ami-bad" } };
  s.cloud.apply("ec2", "CreateLaunchTemplateVersion", version);
  s.startRefresh(Preferences);
}

const refreshStatus = ({ cloud }) => cloud.group("blue").refreshes[0].Status;

test("an instance that never joins is abandoned after --join-timeout, with the reason", async () => {
  const s = await policyFixture({ groups, flags: { joinTimeout: "2m" } });
  s.world.kubelets.imageIsBad = true;

  s.cloud.setDesired("blue", 4);
  const d = await s.untilLaunched();

  expect((await s.untilLogged("JoinFailed", { instanceId: d })).text).toContain("has not registered");
  expect(s.endings(d)[0]).toEqual({ ...ABANDONED, at: between(120, 135) });
});

test("an ASG that retains instances still terminates one whose launch is abandoned", async () => {
  const s = await policyFixture({
    groups: groups.map((each) => ({ ...each, retain: true })),
    flags: { joinTimeout: "2m" },
  });
  s.world.kubelets.imageIsBad = true;

  s.cloud.setDesired("blue", 4);
  const d = await s.untilLaunched();
  await s.untilGone(d);

  expect(s.endings(d)).toMatchObject([ABANDONED, CONTINUED]);
  expect(s.cloud.instance(d).ec2State).toBe("terminated");
});

test("a launch is not abandoned while Nodes cannot be read", async () => {
  let isDown = false;
  const tamper = (ports) => {
    const { nodes, node } = ports.cluster;
    const unlessDown = (read) => (name) => (isDown ? Promise.reject(new Error("503")) : read(name));
    Object.assign(ports.cluster, { node: unlessDown(node), nodes: { ...nodes, list: unlessDown(nodes.list) } });
    return ports;
  };
  const s = await policyFixture({ groups, tamper, flags: { joinTimeout: "1m" } });
  s.stallBoots();
  isDown = true;

  s.cloud.setDesired("blue", 4);
  const d = await s.untilLaunched();
  await s.pass(5 * MINUTE);
  expect(s.isWaiting(d)).toBe(true);

  s.markReady(d);
  await s.untilLogged("Joined", { instanceId: d });
});

test("with --on-bad-image alert, the refresh is reported once and left running", async () => {
  const s = await policyFixture({ groups, flags: { joinTimeout: "1m", onBadImage: "alert" } });

  refreshToBadImage(s, LAUNCH_FIRST);
  await s.untilLogged("BadImage", { group: "blue" });
  const failures = s.said("JoinFailed").length;
  await s.until(() => s.said("JoinFailed").length > failures);

  expect(s.said("BadImage")).toHaveLength(1);
  expect(refreshStatus(s)).toBe("InProgress");
});

test("a node already waiting on a bad AMI keeps its pods past --room-timeout, until there is room", async () => {
  const s = await policyFixture({ flags: { joinTimeout: "1m", roomTimeout: "3m" } });
  const [a] = s.ids;

  refreshToBadImage(s, TERMINATE_FIRST);
  await s.untilLogged("RefreshCancelled");
  await s.untilLogged("Blocked", { blocker: "failed-join", instanceId: a });
  await s.pass(10 * MINUTE);
  expect(s.calls("evict pods")).toEqual([]);
  expect(refreshStatus(s), "a refresh that is still cancelling bars the next").toBe("Cancelled");

  s.markReady(await s.untilLaunched());
  await s.untilGone(a);
  expect(s.endings(a)).toMatchObject([CONTINUED]);
});
