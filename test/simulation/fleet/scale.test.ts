import { expect, onTestFinished, test, vi } from "vitest";
import { recordOf } from "../../../src/core/drain/record.ts";
import { buildFixture, LAUNCH_FIRST } from "../builds/fixture.ts";
import { DRAIN } from "../fixture.ts";
import { app, CONTINUED, group, policyFixture, UNTIL_TOLD } from "../policy/fixture.ts";
import { HOUR, MINUTE, SECOND, type SimulatedClock } from "../world/clock.ts";
import { Replica } from "../world/replica.ts";
import { replaceWholeFleet } from "./whole-fleet.ts";

/** Returns the input of each call of that kind, from when it is made. */
function delayCalls(clock: SimulatedClock, action: string, delayMs: number) {
  const inputs: { name?: string }[] = [];
  const { call } = Replica.prototype;
  const spy = vi.spyOn(Replica.prototype, "call").mockImplementation(async function (...args) {
    if (args[1] === action && inputs.push(args[2])) await new Promise<void>((resolve) => clock.after(delayMs, resolve));
    return call.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  return inputs;
}

test("a whole fleet is replaced close to the floor, and each pod moves once", { tags: "slow" }, async () => {
  const result = await replaceWholeFleet(60, { batchPercent: 10, launchesPerFailure: 50, killEveryMs: 8 * MINUTE });

  expect(result.nodesLeft).toBe(0);
  expect(result.leadersKilled).toBeGreaterThan(0);
  expect(result.failedLaunches).toBeGreaterThan(0);
  expect(result.timesTheFloor).toBeLessThanOrEqual(1.1);
  expect(result.movesPerPod).toBeLessThanOrEqual(1.05);
});

test("among 2,000 ASGs, a 30 s hook that opens during the first sweep is served", async () => {
  // With a target, each of these hooks would send a test notification.
  const quiet = { desired: 0, hooks: [{ ...DRAIN, targetArn: undefined }] };
  const others = Array.from({ length: 1999 }, (_, index) => group(`a-${index}`, quiet));
  const last = group("z", { hooks: [{ ...DRAIN, timeoutSeconds: 30 }] });
  const s = await policyFixture({ groups: [...others, last], limitsCalls: true });
  const [id] = s.ids;

  s.cloud.scaleIn(id);
  await s.until(() => s.endings(id).length > 0);

  expect(s.endings(id)).toMatchObject([CONTINUED]);
  expect(s.calls("DescribeLifecycleHooks").length, "most of the sweep was still to come").toBeGreaterThan(1000);
  expect(s.evicted()).toEqual(["web-1"]);
});

test("a node that only waits on a PDB keeps no other node from its slot", async () => {
  const apps = [app("db", [0], { kind: "StatefulSet", budgets: [0] }), app("web", [1, 2])];
  const s = await policyFixture({ apps, flags: { maxDraining: "1" } });
  const [blocked, free] = s.ids;
  s.cloud.scaleIn(blocked);
  await s.pass(SECOND);

  s.cloud.scaleIn(free);
  await s.pass(5 * SECOND);

  expect(s.evicted()).toEqual(["web-1"]);
  expect(s.isWaiting(blocked)).toBe(true);
});

test("a queued node takes a blocked node's slot as soon as its own PDB has room again", async () => {
  const apps = [
    app("db", [0], { kind: "StatefulSet", budgets: [0] }),
    app("web", [1, 2, 3], { budgets: [1], startMs: 8 * SECOND }),
  ];
  const s = await policyFixture({ apps, groups: [group("blue", { desired: 5 })], flags: { maxDraining: "1" } });
  const [blocked, first, second] = s.ids;
  s.cloud.scaleIn(blocked);
  await s.pass(SECOND);
  s.cloud.scaleIn(first);
  await s.pass(4 * SECOND);
  s.cloud.scaleIn(second);

  await s.pass(12 * SECOND);

  expect(s.evicted()).toEqual(["web-1", "web-2"]);
});

test("a new controller that finds hooks before it has the Nodes lists them once", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1], { budgets: [0] })] });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);
  const lists = delayCalls(s.world.clock, "list nodes", 40 * SECOND);

  s.world.leader().kill();
  await s.pass(3 * MINUTE);

  expect(lists).toHaveLength(1);
});

test("neither a Spot node's fence nor a draining node's patch waits behind those of a large scale-in", async () => {
  const groups = [group("few", { desired: 3 }), group("blue", { desired: 200, max: 200 })];
  // When the first of the two has stopped, the node's record changes.
  const apps = [app("web", [1, 2], { stopMs: 25 * SECOND }), app("slow", [1, 2], UNTIL_TOLD)];
  const s = await policyFixture({ groups, apps });
  const [spot, draining] = s.cloud.instancesOf("few").map(({ id }) => s.world.api.nodeOf(id));
  s.cloud.scaleIn(draining.instanceId);
  await s.pass(20 * SECOND);
  const patches = delayCalls(s.world.clock, "patch nodes", HOUR);
  const patched = () => new Set(patches.map(({ name }) => name));
  s.cloud.setDesired("blue", 0);
  await s.pass(2 * SECOND);
  expect(patched().size).toBe(64);
  expect(patched()).not.toContain(draining.name);

  s.cloud.interruptSpot(spot.instanceId);
  await s.pass(SECOND);
  expect(patched()).toContain(spot.name);
  await s.pass(30 * SECOND);
  expect(patched()).toContain(draining.name);
});

test("releases that queue for Auto Scaling say so, and each node is found empty only when its turn is near", async () => {
  const s = await policyFixture({ groups: [group("blue", { desired: 100, max: 100 }), group("green")], apps: [] });
  const completions = delayCalls(s.world.clock, "CompleteLifecycleAction", 2 * MINUTE);
  const nodes = () => s.cloud.instancesOf("blue").flatMap(({ id }) => s.world.api.nodeOf(id) ?? []);

  s.cloud.setDesired("blue", 0);
  await s.pass(100 * SECOND);

  expect(nodes().map((node) => recordOf(node).progress.blockers)).toMatchObject(
    Array(100).fill([{ kind: "api-queue" }]),
  );
  expect(completions).toHaveLength(64);
  await s.pass(4 * MINUTE);
  expect(s.ids.slice(0, 100).flatMap(s.endings)).toMatchObject(Array(100).fill(CONTINUED));
  expect(s.logged("Blocked")).toEqual([]);
});

/** 800 launches under the limit on calls. Their nodes are Ready at 50 s, and their first heartbeats are due at 60 s. */
async function manyLaunches() {
  const hooks = [DRAIN, { name: "lastcall-ready", transition: "launch", timeoutSeconds: 240 } as const];
  const s = await policyFixture({
    groups: [group("blue"), group("green", { desired: 0, max: 800, hooks })],
    boot: { registerMs: 40 * SECOND, readyMs: 50 * SECOND },
    apps: [],
    limitsCalls: true,
  });
  s.cloud.setDesired("green", 800);
  await s.until(() => s.logged("Joined").length > 0);
  return s;
}

test("an empty node's release does not wait behind hundreds of launches", async () => {
  const s = await manyLaunches();

  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Released");

  expect(s.logged("Joined").length).toBeLessThan(500);
});

test("few heartbeats are spent on hooks that were completed while they queued", async () => {
  const s = await manyLaunches();
  const late: string[] = [];
  s.world.on("call", ({ action, input: { InstanceId } }) => {
    if (action.endsWith("Heartbeat") && s.endings(InstanceId).length > 0) late.push(InstanceId);
  });

  await s.until(() => s.logged("Joined").length === 800);

  expect(late.length).toBeLessThan(40);
});

test("the patch that fences a node carries its first progress", async () => {
  const s = await policyFixture();
  const records: (string | undefined)[] = [];
  s.world.api.nodes.listeners.add(
    ({ after }) => after && recordOf(after) && records.push(recordOf(after).progress?.phase),
  );

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(records[0]).toBe("fence");
});

test("a DaemonSet's pod that fails on a new node is compared with that DaemonSet's pods alone", async () => {
  const s = await buildFixture(
    {},
    {
      apps: [
        { name: "web", replicas: 3 },
        { name: "logs", kind: "DaemonSet" },
      ],
    },
  );
  const selectors = new Set<string>();
  s.world.on(
    "call",
    ({ input }) => input.on === "labels" && selectors.add(input.selector.map(({ values }) => values).join()),
  );
  s.spoil({ as: "crash", afterMs: 10 * SECOND, apps: ["logs"] });

  s.apply(LAUNCH_FIRST, "2");
  await s.untilSaid("BrakeApplied");

  expect(selectors).toContain("logs");
  expect(selectors).not.toContain("");
});
