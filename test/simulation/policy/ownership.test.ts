import { expect, test } from "vitest";
import { DRAIN } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { CONTINUED, group, policyFixture } from "./fixture.ts";

/** A hook with no target of its own, whose events reach the queue through an EventBridge rule. */
const BACKUP = { ...DRAIN, name: "backup", targetArn: undefined, timeoutSeconds: 3600 };
const NEIGHBOUR = group("other", { desired: 2, tags: { "kubernetes.io/cluster/c2": "owned" } });

test("an instance counts as having no Node only after a fresh list has succeeded", async () => {
  let failsLists = false;
  const tamper = (ports) => {
    const { nodes } = ports.cluster;
    const list = (freshness) => (failsLists ? Promise.reject(new Error("503")) : nodes.list(freshness));
    ports.cluster.nodes = { ...nodes, list };
    return ports;
  };
  const s = await policyFixture({ tamper });
  s.world.kubelets.imageIsBad = true;
  s.cloud.setDesired("blue", 4);
  const stranger = await s.untilLaunched();
  await s.until(() => s.cloud.instance(stranger).state === "InService");
  failsLists = true;

  s.cloud.scaleIn(stranger);
  await s.untilLogged("Blocked", { blocker: "api-error" });
  await s.pass(2 * DRAIN.timeoutSeconds * SECOND);
  expect(s.isWaiting(stranger)).toBe(true);

  failsLists = false;
  await s.untilGone(stranger);
});

test.for([
  { fate: "deleted", flags: {}, left: 0 },
  { fate: "kept with --shared-queue", flags: { sharedQueue: "true" }, left: 1 },
])("an unclaimed hook on our ASG is warned about, and its message is $fate", async ({ flags, left }) => {
  const s = await policyFixture({ groups: [group("blue", { hooks: [BACKUP] })], flags });

  s.cloud.scaleIn(s.ids[0]);
  await s.pass(30 * SECOND);

  expect(s.said("UnclaimedHook")[0].text).toMatch(/backup.*--hook-name/);
  expect(await s.metric('events_total{event="IgnoredMessage"}')).toBeGreaterThan(left);
  expect([...s.world.queue.messages].filter(({ body }) => body.includes("backup"))).toHaveLength(left);
  expect(s.isWaiting(s.ids[0])).toBe(true);
  expect(s.isFenced(s.ids[0])).toBe(false);
});

test("with another tool's hook open on the same instance, ours alone is completed, and the cordon stays", async () => {
  const s = await policyFixture({ groups: [group("blue", { hooks: [DRAIN, BACKUP] })] });
  const [a] = s.ids;

  s.cloud.scaleIn(a);
  await s.untilLogged("Released");
  await s.pass(10 * MINUTE);

  expect(s.closedHooks).toMatchObject([{ hookName: "lastcall-drain", ...CONTINUED }]);
  expect(s.isWaiting(a)).toBe(true);
  expect(s.isFenced(a)).toBe(true);
  expect(s.said("Released")).toHaveLength(1);
});

test("a waiting instance of another cluster is left alone", async () => {
  const s = await policyFixture({ groups: [group("blue"), NEIGHBOUR] });
  const [a, , , x] = s.ids;

  s.cloud.scaleIn(x);
  s.cloud.scaleIn(a);
  await s.untilGone(a);

  expect(s.world.queue.messages.size).toBe(0);
  expect(s.isWaiting(x)).toBe(true);
});

test("a message about an instance that is not waiting drains nothing", async () => {
  const s = await policyFixture();
  const [a, b, c] = s.ids;
  s.cloud.on("message", ({ route, body }) => route !== "eventbridge" && s.world.queue.send(body.replaceAll(c, b)));

  s.cloud.scaleIn(c);
  await s.untilGone(c);
  await s.until(() => s.world.queue.messages.size === 0);

  expect([a, b].map(s.isFenced)).toEqual([false, false]);
  expect(s.evicted()).toEqual([]);
});

test("a hook whose message is lost is found by the next sweep, before even a short hook expires", async () => {
  const s = await policyFixture({ groups: [group("blue", { hooks: [{ ...DRAIN, timeoutSeconds: 30 }] })] });
  s.world.queue.post.loss = 1;

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(s.said("HookAdopted")).toMatchObject([{ cause: "sweep" }]);
  expect(s.closedHooks).toMatchObject([CONTINUED]);
});

test("our hook is answered when it opens only after another tool's, with no message", async () => {
  const groups = [group("blue", { hooks: [BACKUP, DRAIN] })];
  const s = await policyFixture({ groups, switches: { hookOrder: "oneByOne" } });
  const [a] = s.ids;
  s.cloud.scaleIn(a);
  await s.until(() => s.calls("RecordLifecycleActionHeartbeat").length);
  s.world.queue.post.loss = 1;

  s.cloud.instance(a).actions.get("backup").close("completed", "CONTINUE");
  await s.untilGone(a);

  expect(s.closedHooks.at(-1)).toMatchObject({ hookName: "lastcall-drain", ...CONTINUED });
  expect(s.cutOff).toEqual([]);
});

test("a failing refresh of an ASG with the cluster's tag, and no hook of ours, is left alone", async () => {
  const groups = [group("blue"), group("bastions", { hooks: [] })];
  const { world, cloud, pass, calls, logged } = await policyFixture({ groups, flags: { joinTimeout: "1m" } });
  const Preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 3600 };
  world.kubelets.imageIsBad = true;

  cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: "bastions", Preferences });
  await pass(10 * MINUTE);

  expect([...calls("CancelInstanceRefresh"), ...logged("BadImage")]).toEqual([]);
});

async function warnANodeOutsideOurGroups(claimsEveryNode: boolean) {
  const groups = [group("loose", { desired: 1, hooks: [], tags: {} }), group("blue")];
  const fixture = await policyFixture({ groups, claimsEveryNode });
  fixture.cloud.interruptSpot(fixture.ids[0]);
  await fixture.pass(3 * MINUTE);
  return fixture;
}

test("a Spot warning for a Node outside lastcall's ASGs is not acted on, and the log says so", async () => {
  const { evicted, logged } = await warnANodeOutsideOurGroups(false);

  expect(evicted()).toEqual([]);
  expect(logged("NoticeIgnored")).toMatchObject([{ text: expect.stringContaining("--spot-for-every-node") }]);
});

test("with --spot-for-every-node, it is drained", async () => {
  const { evicted, cutOff } = await warnANodeOutsideOurGroups(true);

  expect(evicted()).toEqual(["web-1"]);
  expect(cutOff).toEqual([]);
});
