import { expect, test } from "vitest";
import { LAUNCH_FIRST } from "../fixture.ts";
import { app, group, policyFixture } from "../policy/fixture.ts";
import { rolloutFixture } from "../rollouts/fixture.ts";
import { cutover, rotate, run } from "../rollouts/operator.ts";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { pause, release } from "../world/controls.ts";
import { CONTROL_PLANE, etcd, type Pool } from "../world/pools.ts";

const NAMES = ["a", "b", "c"];
const poolsOf = (pool: Pool = {}, names = NAMES) =>
  Object.fromEntries(names.map((name) => [name, { role: CONTROL_PLANE, ...pool }]));

/** A control-plane node in each of three ASGs, and three workers. The checker judges every release. */
async function controlPlane({ pool = {}, options = {}, ...setup } = {} as Record<string, never>) {
  const s = await policyFixture({
    groups: [...NAMES.map((name) => group(name, { desired: 1, max: 3, ...options })), group("blue")],
    pools: poolsOf(pool),
    apps: [app("web", [3, 4])],
    systemApps: [etcd(90 * SECOND)],
    ...setup,
  });
  await s.pass(2 * MINUTE);
  const members = s.ids.slice(0, 3);
  const areGone = (ids = members) => ids.every((id) => s.cloud.instance(id).ec2State === "terminated");
  const released = () => members.filter((id) => s.endings(id).length > 0);
  return { ...s, members, released, untilAllGone: (ids = members) => s.until(() => areGone(ids), 20 * MINUTE) };
}

test.for([
  ["terminate first", { MinHealthyPercentage: 0 }, {}],
  ["launch first", LAUNCH_FIRST, {}],
  [
    "terminate first, with etcd alone on its nodes",
    { MinHealthyPercentage: 0 },
    { role: "node-role.kubernetes.io/etcd" },
  ],
  ["terminate first, and hand their volumes on", { MinHealthyPercentage: 0 }, { sharesVolumes: true }],
])("plain refreshes of all three ASGs that %s take one member at a time", async ([, Preferences, pool]) => {
  const s = await controlPlane({ pool });

  for (const AutoScalingGroupName of NAMES)
    s.cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName, Preferences });
  await s.untilAllGone();

  expect(s.tally.get("judged: control-plane releases")).toBe(3);
  expect([...s.said("Blocked"), ...s.said("HoldLifted")]).toEqual([]);
});

test("the members that wait stay open, and take in a pod that needs the control plane", async () => {
  const dns = app("dns", [0], { nodeSelector: { [CONTROL_PLANE]: "" }, toleratesAll: true, recreates: true });
  const s = await controlPlane({ pool: { sharesVolumes: true }, apps: [dns] });

  for (const id of s.members) s.replace(id);
  await s.untilLogged("Waiting", { blocker: "control-plane" });
  expect(s.members.filter(s.isFenced)).toHaveLength(1);
  await s.untilAllGone();

  expect(s.said("Blocked")).toEqual([]);
});

test("replacement by age opens one member's hook at a time", async () => {
  const s = await controlPlane({ options: { tags: { ...OUR_TAGS, "lastcall/max-age": "1h" } } });
  await s.until(() => s.said("Replacing").length > 0, HOUR);
  await s.untilAllGone();

  const [first, second, third] = s.said("Replacing").map(({ at }) => at);
  expect(Math.min(second - first, third - second)).toBeGreaterThan(25);
});

test("maintenance of all three replaces them in turn", async () => {
  const s = await controlPlane();

  for (const id of s.members) s.cloud.scheduleHealthEvent(id, { startsInMs: 100 * HOUR });
  await s.pass(20 * SECOND);
  expect(s.calls("TerminateInstanceInAutoScalingGroup")).toHaveLength(1);
  await s.untilAllGone();
});

test("a replacement that never joins holds the others, loudly and across a restart, until an operator releases one", async () => {
  const s = await controlPlane();
  const [a, b] = s.members;
  s.world.kubelets.imageIsBad = true;

  s.replace(a);
  await s.untilGone(a);
  s.world.leader().kill();
  s.replace(b);
  await s.pass(HOUR);

  expect(s.released()).toEqual([a]);
  expect(s.logged("Blocked", { instanceId: b, blocker: "control-plane" })[0].text).toMatch(
    /a new member has yet to join from a.*lastcall release/,
  );
  release(s.world, b);
  await s.untilGone(b);
  expect(s.logged("HoldLifted", { instanceId: b })).toMatchObject([{ exception: "operator" }]);
});

test("with the Lease lost too, an ASG that has no Node is taken for the control plane's", async () => {
  const s = await controlPlane();
  const [a, b] = s.members;
  s.world.kubelets.imageIsBad = true;
  s.replace(a);
  await s.untilGone(a);

  s.world.faults.splitLease(HOUR);
  s.world.leader().kill();
  s.replace(b);
  await s.pass(5 * MINUTE);

  expect(s.released()).toEqual([a]);
});

test("kOps's bastion, which never has a Node, is no missing member", async () => {
  const bastions = group("bastions", { desired: 1, tags: { ...OUR_TAGS, "k8s.io/role/bastion": "1" } });
  const s = await controlPlane({
    groups: [...NAMES.map((name) => group(name, { desired: 1 })), group("blue"), bastions],
    pools: { ...poolsOf(), bastions: { isBastion: true } },
  });

  for (const id of s.members) s.replace(id);
  await s.untilAllGone();

  expect(s.said("Blocked")).toEqual([]);
});

test("a dead member holds the healthy ones, and is itself replaced first", async () => {
  const s = await controlPlane();
  const [a, , c] = s.members;
  s.world.kubelets.kill(c);
  await s.pass(MINUTE);

  s.replace(a);
  await s.pass(2 * MINUTE);
  expect(s.logged("Waiting", { instanceId: a }).at(-1).text).toContain("node-3 is not Ready");
  s.replace(c);
  await s.untilAllGone([a, c]);

  expect(s.closedHooks.map(({ instanceId }) => instanceId)).toEqual([c, a]);
});

test("repair replaces a dead member while age waits for it", async () => {
  const options = { tags: { ...OUR_TAGS, "lastcall/max-age": "10min" } };
  const s = await controlPlane({ options, flags: { repairAfter: "20m" } });
  const [, , c] = s.members;
  s.world.kubelets.kill(c);

  await s.until(() => s.released().length === 3, HOUR);

  expect(s.closedHooks[0].instanceId).toBe(c);
});

test("a member that fails while another drains stops that one's release", async () => {
  const s = await controlPlane({ pool: { open: true }, apps: [app("slow", [0], { stopMs: HOUR, graceMs: HOUR })] });
  const [a, b] = s.members;

  s.replace(a);
  await s.untilStopping("slow-1");
  s.world.kubelets.kill(b);
  await s.pass(MINUTE);
  s.finish("slow-1");
  await s.pass(20 * MINUTE);
  expect(s.released()).toEqual([]);
  s.markReady(b);
  await s.untilAllGone([a]);
});

test("a paused member gives its turn to the next", async () => {
  const s = await controlPlane();
  const [a, b] = s.members;
  pause(s.world, { instanceId: a, forMs: HOUR });
  await s.pass(10 * SECOND);

  for (const id of [a, b]) s.replace(id);
  await s.untilAllGone([b]);

  expect(s.released()).toEqual([b]);
});

test("a member that runs lastcall's only replica goes last", async () => {
  const groups = NAMES.map((name) => group(name, { desired: 1 }));
  const s = await controlPlane({ groups, pool: { open: true }, apps: [], inCluster: true });

  for (const id of s.members) s.replace(id);
  await s.untilAllGone();

  expect(s.said("HoldLifted")).toEqual([]);
});

test.for([
  ["a scale-in", ["a", "b"]],
  ["a cluster that is turned off", [...NAMES, "blue"]],
])("%s waits for no replacement", async ([, names]) => {
  const s = await controlPlane({ apps: [] });

  for (const name of names) s.cloud.setDesired(name, 0);
  await s.pass(3 * MINUTE);

  expect(s.released()).toHaveLength(Math.min(3, names.length));
});

test("the only member does not wait for a replacement that needs its volumes", async () => {
  const groups = [group("a", { desired: 1 }), group("blue", { desired: 4 })];
  const s = await controlPlane({ groups, pools: poolsOf({ sharesVolumes: true }, ["a"]) });

  s.replace(s.ids[0]);
  await s.pass(30 * SECOND);

  expect(s.released()).toEqual([s.ids[0]]);
});

test("having no workers is not being turned off", async () => {
  const groups = NAMES.map((name) => group(name, { desired: 1 }));
  const s = await controlPlane({ groups, apps: [] });
  s.world.workloads.apply({ name: "etcd", startMs: HOUR });

  for (const id of s.members) s.replace(id);
  await s.pass(30 * MINUTE);

  expect(s.released()).toHaveLength(1);
});

test.for([
  ["rotate", rotate({ group: "a,b,c", parallel: "true" })],
  ["rotate --no-surge", rotate({ group: "a,b,c", parallel: "true", noSurge: "true" })],
  ["cutover", cutover({ from: "three", to: "none", soak: "1m" })],
])("%s finishes, one member at a time", async ([name, command]) => {
  const sizes = name === "cutover" ? { three: 3, none: 0 } : { a: 1, b: 1, c: 1 };
  const groups = Object.entries({ ...sizes, blue: 3 }).map(([each, desired]) => group(each, { desired, max: 6 }));
  const world = await rolloutFixture(groups, { pools: poolsOf({}, Object.keys(sizes)), systemApps: [etcd()] });

  expect(await run(world, command)).toMatchObject({ result: "done" });
  expect(world.simulation.tally.get("judged: control-plane releases")).toBe(3);
});
