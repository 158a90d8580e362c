import type { Lab } from "../lab/lab.ts";
import { evictions, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { addUnrelatedPendingPod, evicted, replace, untilUnschedulable, untilWhole } from "./support/replacement.ts";

/** Three nodes, none with room for another's pod. */
async function fullBlue(lab: Lab) {
  const blue = await lab.group("blue");
  await Promise.all(blue.map(({ node }, index) => lab.apps.deployment("abc"[index], { on: [node], cpu: "3" })));
  return blue;
}

test("nothing is evicted until the replacement is Ready", async ({ lab }) => {
  const [a] = await fullBlue(lab);
  lab.machines.configure("blue", { readyMs: "never" });
  const controller = await lab.startController();

  replace(lab, a);
  await controller.untilLogged("Waiting", { blocker: "room", node: a.node });
  expect(await evictions(lab)).toEqual([]);
  await lab.cluster.markReady("blue-4");
  await lab.untilGone(a);
  await untilWhole(lab);

  expect(lab.observer.app("a").moves).toMatchObject([{ to: "blue-4" }]);
});

test.for(["--room-timeout", "--drain-deadline"])("%s ends the wait for a replacement", async (flag, { lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node], graceSeconds: 1 });
  lab.machines.configure("blue", { readyMs: "never" });
  const controller = await lab.startController({ flags: [flag, "4s"] });

  replace(lab, a);
  await lab.untilGone(a);

  expect(controller.logged("Waiting", { blocker: "room" })).toHaveLength(1);
  expect(await evicted(lab)).toEqual(["web-0"]);
});

test("a scale-in waits for no replacement, but the next one waits while the displaced pod has nowhere to run", async ({
  lab,
}) => {
  const [a, b] = await fullBlue(lab);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  const { metadata } = await untilUnschedulable(lab, "a");
  lab.cloud.scaleIn(b.id);
  await controller.untilLogged("Blocked", { blocker: "pending-pods", node: b.node, pod: `default/${metadata.name}` });
  expect(await evicted(lab)).toEqual(["a-0"]);

  await lab.group("green", { desired: 2 });
  await lab.untilGone(b);
  expect(controller.logged("Waiting", { blocker: "room" })).toEqual([]);
});

test("a Pending pod that no drain displaced holds nothing up", async ({ lab }) => {
  const [a, b] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node, b.node] });
  await addUnrelatedPendingPod(lab);
  const controller = await lab.startController({ flags: ["--max-draining", "1"] });

  for (const { id } of [a, b]) lab.cloud.scaleIn(id);
  await lab.untilGone(a, b);

  expect(controller.logged("Blocked")).toEqual([]);
});

test("the limits hold across groups and in each zone, queued hooks are kept alive, and Spot skips the line", async ({
  lab,
}) => {
  const hooks = [lab.drainHook({ timeoutSeconds: 6 })];
  const inZone = (zone: string) => lab.group(zone, { desired: 2, zones: [`us-east-1${zone}`], hooks });
  const [[a1, a2], [b1], [c1, spot]] = await Promise.all(["a", "b", "c"].map(inZone));
  const all = [a1, a2, b1, c1, spot];
  await Promise.all(all.map(({ node }) => lab.apps.deployment(node, { on: [node], ...UNTIL_TOLD, graceSeconds: 60 })));
  lab.post.eventBridgeRoute = (body) => (body.includes("Spot") ? [body] : []);
  const controller = await lab.startController({ flags: ["--max-draining", "2", "--max-draining-per-zone", "1"] });
  const untilQueued = (node: string) => controller.untilLogged("Waiting", { blocker: "slot", node });

  lab.cloud.scaleIn(a1.id);
  const first = await untilStopping(lab, "a-1-0");
  lab.cloud.scaleIn(a2.id);
  expect((await untilQueued(a2.node)).msg).toContain("in us-east-1a as --max-draining-per-zone");
  lab.cloud.scaleIn(b1.id);
  await untilStopping(lab, "b-1-0");
  lab.cloud.scaleIn(c1.id);
  expect((await untilQueued(c1.node)).msg).toContain("--max-draining allows");
  lab.cloud.interruptSpot(spot.id);
  await untilStopping(lab, "c-2-0");
  await until(() =>
    lab.awsCalls("RecordLifecycleActionHeartbeat").some(({ input }) => JSON.stringify(input).includes(c1.id)),
  );

  lab.cluster.kubelet.finish(first);
  await untilStopping(lab, "a-2-0");
  // The scheduler may put a replacement pod on a node that this test drains later.
  const originals = async () => (await evicted(lab)).filter((name) => name.endsWith("-0"));
  await expect.poll(originals).toEqual(["a-1-0", "b-1-0", "c-2-0", "a-2-0"]);
});

test("scarce budgets go to the node that is closest to its deadline, so nodes finish one after another", async ({
  lab,
}) => {
  // AWS caps a hook at a hundred times its timeout, so the group that comes last has the earliest deadline.
  const inZone = (zone: string, timeoutSeconds: number) =>
    lab.group(zone, { desired: 1, zones: [`us-east-1${zone}`], hooks: [lab.drainHook({ timeoutSeconds })] });
  const leaving = (await Promise.all([inZone("a", 300), inZone("b", 200), inZone("c", 100)])).flat();
  const on = leaving.map(({ node }) => node);
  const apps = ["web", "api"];
  await lab.group("green");
  await Promise.all(apps.map((app) => lab.apps.deployment(app, { on, budget: { maxUnavailable: 0 }, startMs: 700 })));
  const controller = await lab.startController();

  for (const machine of leaving) replace(lab, machine);
  for (const node of on) await controller.untilLogged("Blocked", { blocker: "budget", node });
  await Promise.all(apps.map((app) => lab.apps.budget(app, { maxUnavailable: 1 })));
  await lab.untilGone(...leaving);

  for (const app of apps) expect(lab.observer.app(app).moves.map(({ from }) => from)).toEqual(on.toReversed());
  expect(lab.observer.closedHooks.map(({ groupName }) => groupName)).toEqual(["c", "b", "a"]);
});
