import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, untilStopping } from "./support/fixture.ts";
import { ABANDONED, CONTINUED, untilHeartbeats } from "./support/hooks.ts";

const NEVER_ALLOWS = { budget: { maxUnavailable: 0 } };

test("with no deadline near, a budget is waited for past the hook's timeout, and so is the node behind it", async ({
  lab,
}) => {
  const [a, b] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 8 })] });
  await lab.apps.deployment("web", { on: [a.node, b.node], ...NEVER_ALLOWS });
  const controller = await lab.startController({ flags: ["--max-draining", "1"] });

  lab.cloud.scaleIn(a.id);
  lab.cloud.scaleIn(b.id);
  await controller.untilLogged("Waiting", { blocker: "slot" });
  await untilHeartbeats(lab, 4, a, b);
  await lab.apps.budget("web", { maxUnavailable: 1 });
  await lab.untilGone(a, b);

  expect(lab.observer.closedHooks).toMatchObject([CONTINUED, CONTINUED]);
});

test("a pod that its budget never lets go is deleted in time for its grace period, and not sooner", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { ...NEVER_ALLOWS, graceSeconds: 20, stopMs: 500 });
  lab.observer.allow("forced-deletion", "broken-budget");
  const controller = await lab.startController({ flags: ["--drain-deadline", "26s"] });
  const openedAtMs = Date.now();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  const deletions = await lab.plane.audit.calls({ verb: "delete", resource: "pods" });
  expect(deletions).toMatchObject([{ name: "web-0" }]);
  // The deadline, less the grace period, less a margin of a tenth.
  expect(deletions[0].atMs - openedAtMs).toBeGreaterThanOrEqual(26_000 - 20_000 - 2600);
  expect(lab.cluster.kubelet.stops).toMatchObject([{ wasKilled: false }]);
  expect(await controller.metric("lastcall_forced_deletions_total")).toBe(1);
  expect(lab.observer.closedHooks).toMatchObject([CONTINUED]);
});

test("a pod still stopping at the deadline is named, and the hook is completed", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  lab.observer.allow("deadline");
  const controller = await lab.startController({ flags: ["--drain-deadline", "3s"] });
  const openedAtMs = Date.now();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(lab.observer.closedHooks).toMatchObject([CONTINUED]);
  expect(lab.observer.closedHooks[0].atMs - openedAtMs).toBeGreaterThanOrEqual(3000);
  await controller.untilLogged("ReleaseException", { exception: "deadline", pod: "default/web-0" });
  expect(await controller.metric("lastcall_release_exceptions_total", { exception: "deadline" })).toBe(1);
});

test("at the deadline, a group that retains keeps the instance and its pods", async ({ lab }) => {
  const [a, b] = await lab.group("blue", { retain: true });
  await lab.apps.deployment("web", { on: [a.node, b.node], ...NEVER_ALLOWS });
  const controller = await lab.startController({ flags: ["--drain-deadline", "3s"] });

  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Retained");

  expect(lab.observer.closedHooks).toMatchObject([ABANDONED]);
  expect(lab.cloud.instance(a.id)).toMatchObject({ state: "Terminating:Retained", ec2State: "running" });
  expect(lab.observer.app("web").lowestReady).toBe(2);
});

test("a grace period longer than AWS's cap on the hook is warned about as the drain begins", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 60 })] });
  await lab.apps.deployment("fits", { on: [a.node], graceSeconds: 600 });
  await lab.apps.deployment("slow", { on: [a.node], ...UNTIL_TOLD, graceSeconds: 7200 });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "slow-0");

  await controller.untilLogged("GraceTooLong");
  expect(await controller.metric("lastcall_time_to_deadline_seconds")).toBeLessThan(100 * 60);
  lab.cluster.kubelet.finish(pod);
  await lab.untilGone(a);
  expect(controller.logged("GraceTooLong")).toMatchObject([
    { pod: "default/slow-0", msg: expect.stringContaining("2h") },
  ]);
});

test("a crash-looping pod that its budget shields is reported with the setting that frees it", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { fault: "crash-loop", budget: { minAvailable: 1 } });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  const { msg } = await controller.untilLogged("Blocked", { blocker: "unhealthy-pod" });
  expect(msg).toContain("unhealthyPodEvictionPolicy: AlwaysAllow");

  const spec = { unhealthyPodEvictionPolicy: "AlwaysAllow" };
  await lab.cluster.api.patch("/apis/policy/v1/namespaces/default/poddisruptionbudgets/web", { spec });
  await lab.untilGone(a);
  expect((await evictions(lab)).at(-1)).toMatchObject({ name: "web-0", status: 201 });
});
