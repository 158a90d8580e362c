import { expect, test } from "vitest";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { app, group, policyFixture } from "./fixture.ts";

test("a copy that is evicted from another leaving node does not end the surge while its successor is on the way", async () => {
  const s = await policyFixture({ apps: [app("solo", [0], { stopMs: 20 * SECOND })], flags: { roomTimeout: "2m" } });
  s.world.workloads.apply({ name: "solo", startMs: MINUTE });
  s.cloud.scaleIn(s.ids[0]);
  await s.untilLogged("Surged");
  await s.pass(35 * SECOND);

  s.cloud.scaleIn(s.world.api.nodeNamed(s.podNamed("solo-2").nodeName).instanceId);
  await s.untilGone(s.ids[0]);

  expect(s.lowestReady.solo).toBe(1);
});

test.for([
  ["its maxUnavailable", {}],
  ["its PDB", { budgets: [{ minAvailable: 1 }] }],
])("a pod whose copy finds no room stays, though %s would let it go", async ([, changes]) => {
  const web = app("web", [0, 0, 0, 0], changes);
  const s = await policyFixture({ groups: [group("blue", { desired: 1 })], apps: [web] });
  s.onBlue("SuspendProcesses", { ScalingProcesses: ["Launch"] });

  s.replace(s.ids[0]);
  await s.pass(30 * MINUTE);
  expect([s.evicted(), s.lowestReady.web]).toEqual([[], 4]);

  s.onBlue("ResumeProcesses", { ScalingProcesses: ["Launch"] });
  await s.untilGone(s.ids[0]);
});

test("a full quota is not asked for a copy again and again while the pod has nowhere to go", async () => {
  const web = app("web", [0, 0, 0, 0], { quota: 4 });
  const s = await policyFixture({ groups: [group("blue", { desired: 1 })], apps: [web] });
  s.onBlue("SuspendProcesses", { ScalingProcesses: ["Launch"] });

  s.replace(s.ids[0]);
  await s.pass(HOUR);
  // Two patches for each pod in each ten minutes, and two more now and then, when another pod got in during the try.
  expect(s.calls("patch pods").length).toBeLessThanOrEqual(3 * 4 * 6);

  s.onBlue("ResumeProcesses", { ScalingProcesses: ["Launch"] });
  await s.untilGone(s.ids[0]);
  expect(s.lowestReady.web).toBe(3);
});

test.for([3, 4, 6])(
  "a Rollout's retired pod counts as gone, although its eviction is refused (seed %i)",
  async (seed) => {
    const annotations = { "lastcall/surge": "true" };
    const web = app("web", [0, 0, 0, 0], { kind: "Rollout", budgets: [1], annotations, startMs: 15 * SECOND });
    const s = await policyFixture({ apps: [web], latencyMs: 20, seed });

    s.cloud.scaleIn(s.ids[0]);
    await s.untilGone(s.ids[0]);

    expect(s.lowestReady.web).toBe(4);
  },
);

test("a Rollout's pod is not retired past a PDB that another app has overdrawn", async () => {
  const sharedBudget = { name: "shop", budget: 1 };
  const web = app("web", [0, 1], { kind: "Rollout", sharedBudget, startMs: MINUTE });
  const s = await policyFixture({ apps: [web, app("api", [1, 1, 2], { sharedBudget })] });
  s.world.workloads.apply({ name: "api", broken: { as: "crash", newPods: true } });
  for (const name of ["api-2", "api-3"]) s.world.api.deletePod(s.podNamed(name).uid);
  await s.pass(2 * MINUTE);

  s.cloud.scaleIn(s.ids[0]);
  await s.pass(10 * MINUTE);
  expect(s.podNamed("web-1")).toMatchObject({ ready: true, stopping: undefined });

  s.world.workloads.apply({ name: "api", broken: undefined });
  await s.untilGone(s.ids[0]);
});

test("two Rollouts under one PDB, which counts both twice, both move", async () => {
  const rollout = { kind: "Rollout", sharedBudget: { name: "shop", budget: 1 } } as const;
  const s = await policyFixture({ apps: [app("web", [0, 0, 0], rollout), app("api", [0, 0, 0], rollout)] });
  const readyUnderBudget: number[] = [];
  s.world.api.pods.listeners.add(() => readyUnderBudget.push(s.readyCount("web") + s.readyCount("api")));

  s.cloud.scaleIn(s.ids[0]);
  await s.untilGone(s.ids[0]);

  expect(Math.min(...readyUnderBudget)).toBe(5);
});
