/** The checker's verdicts are worth only as much as the simulated controllers are like Kubernetes' own. */
import { expect, test } from "vitest";
import { fixture } from "../fixture.ts";
import { type App, HASH_LABEL } from "./app.ts";
import { MINUTE, SECOND } from "./clock.ts";

async function running(traits: Omit<App, "name">) {
  const { world, pass } = await fixture({ apps: [{ name: "web", ...traits }] });
  const { api, workloads } = world;
  const living = () => workloads.podsOf("web").filter(({ stopping }) => !stopping);
  const ready = () => living().filter((pod) => pod.ready);
  const seen = { fewestReady: Infinity, mostPods: 0 };
  api.pods.listeners.add(() => {
    seen.fewestReady = Math.min(seen.fewestReady, ready().length);
    seen.mostPods = Math.max(seen.mostPods, living().length);
  });
  return {
    ...{ api, workloads, pass, living, ready, seen },
    change: (changes: Omit<App, "name">) => workloads.apply({ name: "web", ...changes }),
    label: (uid: string, hash: string | null) => api.patchPod(uid, { labels: { [HASH_LABEL]: hash }, annotations: {} }),
  };
}

test.for([
  [{}, { fewestReady: 6, mostPods: 10 }],
  [
    { maxUnavailable: { count: 0 }, maxSurge: { count: 1 } },
    { fewestReady: 8, mostPods: 9 },
  ],
  [{ recreates: true }, { fewestReady: 0, mostPods: 8 }],
])("a Deployment of 8 with %j rolls within %j", async ([strategy, bounds]) => {
  const { change, pass, ready, seen } = await running({ replicas: 8, minReadyMs: 5 * SECOND, ...strategy });
  change({ revision: 2 });
  await pass(3 * MINUTE);
  expect(ready().map(({ owner }) => owner?.name)).toEqual(Array(8).fill("web-r2"));
  expect(seen).toEqual(bounds);
});

test("a rolling update to a revision that crashes stalls at maxUnavailable", async () => {
  const { change, pass, living, ready } = await running({ replicas: 8 });
  change({ revision: 2, broken: { as: "crash", revision: 2 } });
  await pass(3 * MINUTE);
  expect(ready()).toHaveLength(6);
  expect(living().filter(({ waitingReason }) => waitingReason === "CrashLoopBackOff")).toHaveLength(4);
});

test("a ReplicaSet that takes a pod back drops the copy that is not Ready", async () => {
  const { label, pass, living } = await running({ broken: { as: "unready", newPods: true } });
  const [{ uid }] = living();
  label(uid, null);
  await pass(10 * SECOND);
  expect(living()).toMatchObject([{ owner: undefined }, { ready: false }]);
  label(uid, "1");
  await pass(10 * SECOND);
  expect(living()).toMatchObject([{ uid, owner: { name: "web" } }]);
});

test("a quota refuses a copy, and a PDB then expects no pod", async () => {
  const { api, workloads, label, pass, living } = await running({ quota: 1, budgets: [1] });
  label(living()[0].uid, null);
  await pass(10 * SECOND);
  expect(workloads.deployment("web")?.creationFailure).toMatch(/quota/);
  expect(api.budgets.all()).toMatchObject([{ expectedPods: 0, disruptionsAllowed: 0 }]);
});

test("a deleted Deployment's pods are collected, but not one that it had disowned", async () => {
  const { change, label, pass, living } = await running({ replicas: 3 });
  const [{ uid }] = living();
  label(uid, null);
  await pass(10 * SECOND);
  change({ deleted: true });
  await pass(10 * SECOND);
  expect(living()).toMatchObject([{ uid }]);
});

test.for([
  [false, ["web-0", "web-2"]],
  [true, ["web-0", "web-1", "web-2"]],
] as const)("a StatefulSet (parallel: %s) reuses a name once the old pod is gone", async ([parallel, names]) => {
  const { api, pass, living } = await running({
    kind: "StatefulSet",
    replicas: 3,
    parallel,
    stopMs: 20 * SECOND,
    startMs: 10 * SECOND,
  });
  const livingNames = () =>
    living()
      .map(({ name }) => name)
      .sort();
  for (const { uid } of living().slice(0, 2)) api.deletePod(uid);
  await pass(15 * SECOND);
  expect(livingNames()).toEqual(["web-2"]);
  await pass(10 * SECOND);
  expect(livingNames()).toEqual(names);
});
