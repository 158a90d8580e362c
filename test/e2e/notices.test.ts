import type { Lab } from "../lab/lab.ts";
import { isFenced } from "../lab/observer/node-history.ts";
import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { CONTINUED, endingsOf, recordOn, replace, untilLaunched, untilQueueIsEmpty } from "./support/hooks.ts";

/** As with a rule that sends every event of the account to the queue. */
function startWithEvents(lab: Lab, ...flags: string[]) {
  lab.post.eventBridgeRoute = (body) => [body];
  return lab.startController({ flags });
}

test("a Spot node is drained ahead of the line, with no wait for a slot or for room", async ({ lab }) => {
  const [a, b, c] = await lab.group("blue", { desired: 4 });
  await lab.apps.deployment("slow", { on: [a.node], ...UNTIL_TOLD });
  await lab.apps.deployment("web", { on: [b.node, c.node] });
  lab.machines.configure("blue", { joinMs: "never" });
  const controller = await startWithEvents(lab, "--max-draining", "1");
  lab.cloud.scaleIn(a.id);
  await untilStopping(lab, "slow-0");
  replace(lab, b);
  await controller.untilLogged("Waiting", { instanceId: b.id });

  lab.cloud.interruptSpot(c.id);
  await controller.untilLogged("Drained", { instanceId: c.id, cause: "spot" });

  await expect.poll(async () => (await evictions(lab)).map(({ name }) => name)).toEqual(["slow-0", "web-1"]);
  lab.cloud.terminateInstance(c.id);
  await expect.poll(() => endingsOf(lab, c)).toMatchObject([CONTINUED]);
});

test("fifty Spot notices at once fence fifty nodes, and each hook that follows is completed", async ({ lab }) => {
  const spot = await lab.group("spot", { desired: 50, spot: true, retain: true });
  await lab.group("blue", { desired: 1 });
  await lab.apps.deployment("web", { on: spot.slice(0, 10).map(({ node }) => node) });
  await lab.apps.deployment("db", { on: [spot[0].node], budget: { maxUnavailable: 0 }, graceSeconds: 112 });
  lab.observer.allow("forced-deletion", "broken-budget");
  const controller = await startWithEvents(lab, "--max-draining", "1");

  for (const { id } of spot) lab.cloud.interruptSpot(id);
  await until(() => spot.every((machine) => isFenced(lab.node(machine))));
  lab.cloud.setDesired("spot", 0);
  await lab.untilGone(...spot);

  expect(lab.observer.closedHooks).toMatchObject(Array(50).fill(CONTINUED));
  expect(controller.logged("Fenced")).toHaveLength(50);
  // The replacement can land on a node whose notice is still on its way, and is then deleted in its turn.
  const forced = controller.logged("ForcedDeletion").map(({ pod }) => pod);
  expect(forced[0]).toBe("default/db-0");
  expect(forced.filter((pod) => !pod.startsWith("default/db-"))).toEqual([]);
  expect(lab.observer.cutOff).toEqual([]);
});

test("a Spot notice outlives a crash, although its message is gone", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 0 } });
  const first = await startWithEvents(lab, "--pod-name", "lastcall-0");
  lab.cloud.interruptSpot(a.id);
  await untilQueueIsEmpty(lab);
  await first.kill();

  const second = await startWithEvents(lab, "--pod-name", "lastcall-0");
  await lab.apps.budget("web", { maxUnavailable: 1 });

  await second.untilLogged("Drained", { instanceId: a.id, cause: "spot" });
});

test("several notices for one instance merge under the earliest deadline", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 0 } });
  const controller = await startWithEvents(lab);
  const secondsLeft = () => controller.metric("lastcall_time_to_deadline_seconds");
  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Fenced");
  expect(await secondsLeft()).toBeGreaterThan(3600);

  lab.cloud.interruptSpot(a.id);
  await until(() => recordOn(lab, a)?.interruption?.kind === "spot");
  lab.cloud.scheduleHealthEvent(a.id, { startsInMs: 3_600_000 });
  await untilQueueIsEmpty(lab);

  expect(await secondsLeft()).toBeLessThanOrEqual(120);
  expect(controller.logged("Fenced")).toHaveLength(1);
});

test("a rebalance recommendation leaves no mark by default", async ({ lab }) => {
  const { b } = await blueWithWeb(lab);
  await startWithEvents(lab);

  lab.cloud.recommendRebalance(b.id);
  await untilQueueIsEmpty(lab);

  expect(await lab.plane.audit.calls({ verb: "patch", resource: "nodes", name: b.node })).toEqual([]);
  expect(lab.cloud.instance(b.id).state).toBe("InService");
});

test("with --on-rebalance replace, the node is replaced and the group keeps its size", async ({ lab }) => {
  const { b } = await blueWithWeb(lab);
  await startWithEvents(lab, "--on-rebalance", "replace");

  lab.cloud.recommendRebalance(b.id);
  await lab.untilGone(b);

  expect(endingsOf(lab, b)).toMatchObject([CONTINUED]);
  expect(lab.machinesOf("blue")).toHaveLength(3);
  expect(lab.observer.cutOff).toEqual([]);
});

test("instances with scheduled maintenance are replaced ahead of the date, one at a time", async ({ lab }) => {
  const { a, b } = await blueWithWeb(lab);
  lab.machines.configure("blue", { readyMs: "never" });
  const controller = await startWithEvents(lab);

  lab.cloud.scheduleHealthEvent(a.id);
  await controller.untilLogged("Replacing", { instanceId: a.id, cause: "maintenance" });
  lab.cloud.scheduleHealthEvent(b.id);
  await untilQueueIsEmpty(lab);
  await controller.untilLogged("Waiting", { instanceId: a.id, blocker: "room" });
  expect(lab.cloud.instance(b.id).state).toBe("InService");
  expect(isFenced(lab.node(b))).toBe(false);

  lab.machines.configure("blue", { readyMs: 0 });
  await lab.cluster.markReady((await untilLaunched(lab, "blue", 3)).node);
  await lab.untilGone(a, b);
  expect(lab.observer.cutOff).toEqual([]);
});

test("a stopped instance's pods are moved before its group notices, and a stale copy is ignored", async ({ lab }) => {
  const { a, b } = await blueWithWeb(lab);
  lab.cloud.switches.healthCheckMs = 600_000;
  const controller = await lab.startController();
  lab.post.eventBridgeRoute = (body) => [body.replaceAll(a.id, b.id), body];

  lab.cloud.stopInstance(a.id);

  await controller.untilLogged("Fenced", { instanceId: a.id, cause: "stopped" });
  await controller.untilLogged("Evicted", { pod: "default/web-0" });
  await untilQueueIsEmpty(lab);
  expect(controller.logged("NoticeReceived", { instanceId: b.id })).toEqual([]);
  expect(isFenced(lab.node(b))).toBe(false);
});
