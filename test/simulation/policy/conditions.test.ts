import { expect, test } from "vitest";
import { ApiError } from "../../../src/core/model/errors.ts";
import { SCALE_DOWN_DISABLED } from "../checker/signals.ts";
import { around, DRAIN, LAUNCH_FIRST } from "../fixture.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { pause, resume } from "../world/controls.ts";
import { app, group, policyFixture, UNTIL_TOLD } from "./fixture.ts";

const PLANNED = ["MaintenancePlanned"];
const DRAINING = ["DrainInProgress", "MaintenancePlanned"];
const DRAINED = ["Drained", "MaintenancePlanned"];
const SLOW = [app("web", [0, 1], { stopMs: 10 * SECOND })];
const REUSED = [group("blue", { desired: 1, max: 1, warmPool: { reuse: true } }), group("green", { desired: 1 })];

const conditionsOn = ({ world }, id: string) => world.api.nodeOf(id).lifecycleConditions ?? [];
const trueOn = (s, id: string) =>
  conditionsOn(s, id)
    .flatMap(({ type, status }) => (status === "True" ? type : []))
    .sort();
const reasonOn = (s, id: string) => conditionsOn(s, id).find(({ type }) => type === "Drained")?.reason;
const isShielded = ({ world }, id: string) => world.api.nodeOf(id).annotations[SCALE_DOWN_DISABLED] === "true";

async function released(s, id: string) {
  await s.until(() => s.endings(id).length > 0, HOUR);
  await s.pass(3 * SECOND);
}

test("a node is planned while it waits, then draining, then drained, in three writes however long each takes", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1], UNTIL_TOLD)] });
  const [a] = s.ids;
  pause(s.world);
  await s.pass(5 * SECOND);
  s.cloud.scaleIn(a);
  await s.pass(10 * MINUTE);
  expect(trueOn(s, a)).toEqual(PLANNED);

  resume(s.world);
  await s.pass(5 * MINUTE);
  s.world.leader().kill();
  await s.pass(5 * MINUTE);
  expect(trueOn(s, a)).toEqual(DRAINING);

  s.finish("web-1");
  await released(s, a);
  expect([trueOn(s, a), s.calls("patch nodes/status").length]).toEqual([DRAINED, 3]);
});

test("a drain that starts at once costs two writes", async () => {
  const s = await policyFixture({ apps: SLOW });
  s.cloud.scaleIn(s.ids[0]);
  await released(s, s.ids[0]);
  expect([trueOn(s, s.ids[0]), s.calls("patch nodes/status").length]).toEqual([DRAINED, 2]);
});

test("maintenance that is days away is planned, and cluster-autoscaler may still take the node", async () => {
  const s = await policyFixture();
  pause(s.world);
  await s.pass(5 * SECOND);
  s.cloud.scheduleHealthEvent(s.ids[0]);
  await s.pass(MINUTE);
  expect([trueOn(s, s.ids[0]), isShielded(s, s.ids[0])]).toEqual([PLANNED, false]);
});

test.for([
  ["released", {}],
  ["retained", { hooks: [{ ...DRAIN, defaultResult: "ABANDON" }] }],
] as const)(
  "a node that is %s at its deadline with a pod on it is neither draining nor drained",
  async ([how, blue]) => {
    const apps = [app("web", [0, 1], UNTIL_TOLD)];
    const s = await policyFixture({ groups: [group("blue", blue)], apps, flags: { drainDeadline: "5m" } });
    const [a] = s.ids;
    const InstanceLifecyclePolicy = { RetentionTriggers: { TerminateHookAbandon: "retain" } };
    if (how === "retained") s.onBlue("UpdateAutoScalingGroup", { InstanceLifecyclePolicy });
    s.cloud.scaleIn(a);
    await released(s, a);
    expect([s.podsOn(a).length, s.logged("Retained").length]).toEqual([1, Number(how === "retained")]);
    expect([trueOn(s, a), reasonOn(s, a), isShielded(s, a)]).toEqual([PLANNED, "LastcallDrainIncomplete", true]);
  },
);

test("Drained outlasts a restart, and is taken back when a pod lands on the node", async () => {
  const s = await policyFixture();
  const [a] = s.ids;
  s.cloud.interruptSpot(a);
  await s.until(() => trueOn(s, a).includes("Drained"));
  const writes = s.calls("patch nodes/status").length;
  s.world.leader().kill();
  await s.until(() => s.logged("Drained").length === 2);
  expect([trueOn(s, a), s.calls("patch nodes/status").length]).toEqual([DRAINED, writes]);

  s.world.workloads.apply(app("pinned", [0], { stopMs: 20 * SECOND }));
  await s.pass(SECOND / 2);
  expect(trueOn(s, a)).toEqual(DRAINING);
});

test("a node that comes back from a warm pool under a new leader loses our conditions and shield, and keeps another's", async () => {
  const s = await policyFixture({ groups: REUSED, apps: [] });
  const [a] = s.ids;
  const theirs = { type: "MaintenancePlanned", status: "False", reason: "AdminRequested" } as const;
  s.world.api.nodes.update(s.world.api.nodeOf(a).uid, { lifecycleConditions: [theirs] });
  s.cloud.setDesired("blue", 0);
  await s.until(() => s.cloud.instance(a).state === "Warmed:Stopped");
  await s.pass(MINUTE);
  expect([trueOn(s, a), isShielded(s, a)]).toEqual([["Drained"], true]);

  s.world.leader().kill();
  s.cloud.setDesired("blue", 1);
  await s.pass(3 * MINUTE);
  expect([conditionsOn(s, a), s.world.api.nodeOf(a).annotations]).toEqual([[theirs], {}]);
});

const DENIAL = new ApiError(
  { service: "kubernetes", action: "patch nodes/status", kind: "denied", code: "403" },
  "forbidden",
);

test.for([
  ["are denied", () => Promise.reject(DENIAL)],
  ["hang", () => new Promise(() => {})],
  ["are undone by a webhook", (node) => Promise.resolve(node)],
] as const)("a drain takes no longer when status writes %s", async ([, answer]) => {
  let tries = 0;
  const tamper = around("cluster", "patchNode", (patchNode, node, patch) =>
    patch.conditions && ++tries ? answer(node) : patchNode(node, patch),
  );
  const tookSeconds: number[] = [];
  for (const setup of [{}, { tamper }]) {
    const s = await policyFixture({ apps: SLOW, ...setup });
    s.cloud.scaleIn(s.ids[0]);
    await released(s, s.ids[0]);
    expect(s.logged("Blocked")).toEqual([]);
    tookSeconds.push(s.endings(s.ids[0])[0].at);
  }
  expect(tookSeconds[1]).toBeCloseTo(tookSeconds[0], 0);
  expect(tries).toBeGreaterThan(0);
  expect(tries).toBeLessThan(10);
});

test("every old node is shielded while the brake is on, including one that is open again in its hook", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1, 2, 0, 1, 2])] });
  s.world.kubelets.podFault = { as: "crash", apps: ["web"] };
  s.startRefresh(LAUNCH_FIRST);
  await s.pass(30 * MINUTE);
  const held = s.ids.find(s.isWaiting);
  expect([s.isFenced(held), trueOn(s, held)]).toEqual([false, PLANNED]);
  expect(s.ids.map((id) => isShielded(s, id))).toEqual([true, true, true]);
});

test("a node that a pause names is shielded until the pause ends, and a pause of the cluster shields none", async () => {
  const s = await policyFixture();
  pause(s.world);
  pause(s.world, { instanceId: s.ids[0], forMs: 10 * MINUTE });
  await s.pass(MINUTE);
  s.world.leader().kill();
  await s.pass(8 * MINUTE);
  expect(s.ids.map((id) => isShielded(s, id))).toEqual([true, false, false]);

  await s.pass(MINUTE + SECOND);
  expect([s.world.api.nodeOf(s.ids[0]).annotations, s.calls("patch nodes").length]).toEqual([{}, 2]);
});
