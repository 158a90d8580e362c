import { expect, onTestFinished, test, vi } from "vitest";
import { recordOf } from "../../../src/core/drain/record.ts";
import { buildFixture, LAUNCH_FIRST } from "../builds/fixture.ts";
import { DRAIN } from "../fixture.ts";
import { app, CONTINUED, group, policyFixture } from "../policy/fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { Replica } from "../world/replica.ts";
import { replaceWholeFleet } from "./whole-fleet.ts";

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
  const before = s.calls("list nodes").length;
  const { call } = Replica.prototype;
  const slowList = vi.spyOn(Replica.prototype, "call").mockImplementation(async function (...args) {
    if (args[1] === "list nodes") await new Promise((resolve) => s.world.clock.after(40 * SECOND, resolve));
    return call.apply(this, args);
  });
  onTestFinished(() => slowList.mockRestore());

  s.world.leader().kill();
  await s.pass(3 * MINUTE);

  expect(s.calls("list nodes").length - before).toBe(1);
});

test("a Spot node's fence does not wait behind those of a large scale-in", async () => {
  const groups = [group("blue", { desired: 200, max: 200 }), group("spot", { desired: 1 })];
  const s = await policyFixture({ groups, apps: [] });
  const [spot] = s.cloud.instancesOf("spot");
  const { call } = Replica.prototype;
  const patched = new Set<string>();
  const hungPatches = vi.spyOn(Replica.prototype, "call").mockImplementation(function (...args) {
    if (args[1] !== "patch nodes") return call.apply(this, args);
    patched.add(args[2].name);
    return new Promise(() => {});
  });
  onTestFinished(() => hungPatches.mockRestore());
  s.cloud.setDesired("blue", 0);
  await s.pass(2 * SECOND);
  expect(patched.size).toBe(64);

  s.cloud.interruptSpot(spot.id);
  await s.pass(SECOND);

  expect(patched).toContain(s.world.api.nodeOf(spot.id).name);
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
