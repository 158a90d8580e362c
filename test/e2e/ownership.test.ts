import { nodePath } from "../lab/kube/api.ts";
import type { Lab } from "../lab/lab.ts";
import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, untilStopping } from "./support/fixture.ts";
import { CONTINUED, endingsOf, untilQueueIsEmpty } from "./support/hooks.ts";

const NEIGHBOUR = { desired: 2, tags: { "kubernetes.io/cluster/c2": "owned" }, nodes: { joinMs: "never" } } as const;

/** A hook with no target of its own, whose events reach the queue through an EventBridge rule. */
function anotherToolsHook(lab: Lab) {
  lab.router.eventBridgeRoute = (body) => (body.includes('"backup"') ? [body] : []);
  return lab.drainHook({ name: "backup", targetArn: undefined });
}

test("an instance that never joined, or whose Node was deleted, is released", async ({ lab }) => {
  const [stranger] = await lab.group("broken", { desired: 1, nodes: { joinMs: "never" } });
  const [a] = await lab.group("blue");
  const controller = await lab.startController();
  await lab.cluster.api.delete(nodePath(a.node));

  lab.cloud.scaleIn(stranger.id);
  lab.cloud.scaleIn(a.id);
  await lab.untilGone(stranger, a);

  expect(lab.observer.closedHooks).toMatchObject([CONTINUED, CONTINUED]);
  expect((await controller.untilLogged("Released", { instanceId: stranger.id })).msg).toContain("has no Node");
  await untilQueueIsEmpty(lab);
});

test("duplicates during a drain, and copies that come after it, change nothing", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  const controller = await lab.startController();
  lab.router.hookRoute = (body) => [body, body];
  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "web-0");
  const message = lab.router.hookMessages.at(-1);

  await lab.queue.send(message);
  await untilQueueIsEmpty(lab);
  lab.cluster.kubelet.finish(pod);
  await lab.untilGone(a);
  await lab.queue.send(message);
  await lab.queue.send(message.replace(a.id, "i-0fffffffffffffff0"));
  await lab.queue.send(message.replace('"blue"', '"deleted-group"'));
  await untilQueueIsEmpty(lab);

  for (const event of ["HookAdopted", "Fenced", "Released"]) expect(controller.logged(event), event).toHaveLength(1);
  expect(await evictions(lab)).toHaveLength(1);
  expect(lab.awsCalls("CompleteLifecycleAction")).toHaveLength(1);
  expect(controller.logs.filter(({ level }) => level !== "info")).toEqual([]);
});

test.for([
  { fate: "deleted", flags: [], left: 0 },
  { fate: "left for their owner with --shared-queue", flags: ["--shared-queue"], left: 2 },
])("another cluster's hook and Spot notice are not acted on, and are $fate", async ({ flags, left }, { lab }) => {
  const [x, y] = await lab.group("other", NEIGHBOUR);
  const [a] = await lab.group("blue");
  await lab.router.delivered();
  await lab.queue.purge();
  const controller = await lab.startController({ flags });
  lab.router.eventBridgeRoute = (body) => (body.includes("Spot") ? [body] : []);

  lab.cloud.scaleIn(x.id);
  lab.cloud.interruptSpot(y.id);
  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  // A message that was handed back is received a second time.
  const ignored = () => controller.metric("lastcall_events_total", { event: "IgnoredMessage" });
  await expect.poll(ignored).toBeGreaterThanOrEqual(2 + left);

  await expect.poll(() => lab.queue.depth()).toBe(left);
  expect(lab.isWaiting(x)).toBe(true);
  expect(controller.logged("NoticeReceived")).toEqual([]);
});

test("--hook-name claims a hook that does not target the queue", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [anotherToolsHook(lab)] });
  lab.ownership.hookNames = ["backup"];
  await lab.startController({ flags: ["--hook-name", "backup"] });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(endingsOf(lab, a)).toMatchObject([{ hookName: "backup", ...CONTINUED }]);
});
