import { nodePath } from "../lab/kube/api.ts";
import type { Lab } from "../lab/lab.ts";
import { isFenced } from "../lab/observer/node-history.ts";
import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { CONTINUED, endingsOf, untilHeartbeats, untilQueueIsEmpty } from "./support/hooks.ts";

const NEIGHBOUR = { desired: 2, tags: { "kubernetes.io/cluster/c2": "owned" }, nodes: { joinMs: "never" } } as const;

/** A hook with no target of its own, whose events reach the queue through an EventBridge rule. */
function anotherToolsHook(lab: Lab) {
  lab.post.eventBridgeRoute = (body) => (body.includes('"backup"') ? [body] : []);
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

test("an instance counts as having no Node only after a fresh list has succeeded", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 8 })], nodes: { joinMs: "never" } });
  let failsLists = false;
  const controller = await lab.startController({
    intercept: ({ url }) => (failsLists && url.startsWith("/api/v1/nodes?limit") ? 503 : undefined),
  });
  failsLists = true;

  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Blocked", { blocker: "api-error" });
  await untilHeartbeats(lab, 1, a);
  expect(lab.isWaiting(a)).toBe(true);

  failsLists = false;
  await lab.untilGone(a);
});

test("duplicates during a drain, and copies that come after it, change nothing", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  const controller = await lab.startController();
  lab.post.hookRoute = (body) => [body, body];
  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "web-0");
  const message = lab.post.hookMessages.at(-1);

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
  await lab.post.delivered();
  await lab.queue.purge();
  const controller = await lab.startController({ flags });
  lab.post.eventBridgeRoute = (body) => (body.includes("Spot") ? [body] : []);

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

test.for([
  { fate: "deleted", flags: [], left: 0 },
  { fate: "kept with --shared-queue", flags: ["--shared-queue"], left: 1 },
])("an unclaimed hook on our group is warned about, and its message is $fate", async ({ flags, left }, { lab }) => {
  const [a] = await lab.group("blue", { hooks: [anotherToolsHook(lab)] });
  const controller = await lab.startController({ flags });

  lab.cloud.scaleIn(a.id);

  expect((await controller.untilLogged("UnclaimedHook")).msg).toMatch(/backup.*--hook-name/);
  await until(async () => (await controller.metric("lastcall_events_total", { event: "IgnoredMessage" })) > left);
  await expect.poll(() => lab.queue.depth()).toBe(left);
  expect(lab.isWaiting(a)).toBe(true);
  expect(isFenced(lab.node(a))).toBe(false);
});

test("--hook-name claims a hook that does not target the queue", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [anotherToolsHook(lab)] });
  lab.ownership.hookNames = ["backup"];
  await lab.startController({ flags: ["--hook-name", "backup"] });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(endingsOf(lab, a)).toMatchObject([{ hookName: "backup", ...CONTINUED }]);
});

test("with another tool's hook open on the same instance, ours alone is completed, and the fence stays", async ({
  lab,
}) => {
  const [a] = await lab.group("blue", { hooks: [lab.drainHook(), anotherToolsHook(lab)] });
  await lab.apps.deployment("web", { on: [a.node] });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Released");
  await until(() => lab.awsCalls("RecordLifecycleActionHeartbeat").some(({ error }) => error));

  expect(endingsOf(lab, a)).toMatchObject([{ hookName: "lastcall-drain", ...CONTINUED }]);
  expect(lab.isWaiting(a)).toBe(true);
  expect(isFenced(lab.node(a))).toBe(true);
  expect(controller.logged("Released")).toHaveLength(1);
});

test("our hook is answered when it opens only after another tool's, with no message", async ({ lab }) => {
  lab.cloud.switches.hookOrder = "oneByOne";
  const [a] = await lab.group("blue", { hooks: [anotherToolsHook(lab), lab.drainHook({ timeoutSeconds: 12 })] });
  await lab.apps.deployment("web", { on: [a.node] });
  await lab.startController();
  lab.post.hookRoute = () => [];
  lab.cloud.scaleIn(a.id);
  await until(() => lab.awsCalls("RecordLifecycleActionHeartbeat").some(({ error }) => error));

  lab.cloud.instance(a.id).actions.get("backup").close("completed", "CONTINUE");
  await lab.untilGone(a);

  expect(endingsOf(lab, a).at(-1)).toMatchObject({ hookName: "lastcall-drain", ...CONTINUED });
  expect(lab.observer.cutOff).toEqual([]);
});
