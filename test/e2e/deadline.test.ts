import { blueWithWeb, evictions, expect, test } from "./support/fixture.ts";
import { CONTINUED } from "./support/hooks.ts";

const NEVER_ALLOWS = { budget: { maxUnavailable: 0 } };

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
