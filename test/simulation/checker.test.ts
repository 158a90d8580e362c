import { expect, test } from "vitest";
import type { Ports } from "../../src/core/model/ports.ts";
import { fixture, WEB } from "./fixture.ts";
import { ignoreMinReadySeconds, overlookOtherEvictions, roundMaxUnavailableUp, skipTheCopy } from "./planted.ts";
import { HASH_LABEL } from "./world/app.ts";
import { MINUTE, SECOND } from "./world/clock.ts";
import { clusterPort } from "./world/cluster-port.ts";

const withCluster = (changes: (cluster: Ports["cluster"]) => Partial<Ports["cluster"]>) => (ports: Ports) => ({
  ...ports,
  cluster: { ...ports.cluster, ...changes(ports.cluster) },
});

const MISBEHAVIOURS = {
  "budgets-hold": withCluster((cluster) => ({
    evict: (pod) => cluster.deletePod(pod).then(() => ({ kind: "accepted" })),
  })),
  "only-ours": withCluster((cluster) => ({
    patchNode: (node, patch) => cluster.patchNode(node, { ...patch, labels: { "topology.kubernetes.io/zone": null } }),
  })),
  "kill-it-anywhere": withCluster(() => ({ deletePod: async () => undefined })),
  "every-wait-named": withCluster((cluster) => ({
    patchNode(node, { annotations, ...patch }) {
      const record = annotations["lastcall/departure"].replace(/"blockers":.*/, '"blockers":[]}}');
      const stored = cluster.patchNode(node, { ...patch, annotations: { "lastcall/departure": record } });
      return record === node.annotations["lastcall/departure"] ? new Promise(() => {}) : stored;
    },
  })),
  "no-busy-loop": withCluster((cluster) => ({
    async evict(pod) {
      for (;;) await cluster.evict(pod);
    },
  })),
  "empty-before-release": withCluster((cluster) => ({ pods: () => cluster.pods({ on: "node", nodeName: "another" }) })),
};

test.for(Object.entries(MISBEHAVIOURS))("the checker sees a breach of %s", async ([promised, tamper]) => {
  const { cloud, ids, pass } = await fixture({
    tamper,
    apps: [{ ...WEB, budgets: [0] }],
    policy: { drainDeadlineMs: 5 * MINUTE },
  });
  cloud.scaleIn(ids[0]);
  await expect(pass(10 * MINUTE)).rejects.toMatchObject({ promised });
});

test("the checker sees a rejection that nobody handles", async () => {
  const { world, pass } = await fixture();
  world.clock.after(1, () => void Promise.reject(new Error("nobody caught this")));
  await expect(pass(MINUTE)).rejects.toThrow(/no-crash.*nobody caught this/);
});

test("the checker sees timers that keep time from passing", async () => {
  const { world, pass } = await fixture();
  const spin = () => void world.clock.after(0, spin);
  spin();
  await expect(pass(MINUTE)).rejects.toMatchObject({ promised: "no-busy-loop" });
});

const onFirstTwoNodes = (replicas: number) => ({
  replicas,
  on: Array.from({ length: replicas }, (_, index) => index % 2),
});

test.for([
  ["each node counts only its own evictions", overlookOtherEvictions, { ...onFirstTwoNodes(8), stopMs: 20 * SECOND }],
  ["the same befalls a StatefulSet", overlookOtherEvictions, { ...onFirstTwoNodes(4), kind: "StatefulSet" }],
  ["the same befalls an operator's kind", overlookOtherEvictions, { ...onFirstTwoNodes(4), kind: "Custom" }],
  ["maxUnavailable is rounded up", roundMaxUnavailableUp, onFirstTwoNodes(5)],
  ["minReadySeconds is ignored", ignoreMinReadySeconds, { ...onFirstTwoNodes(4), minReadyMs: 10 * SECOND }],
  ["a single replica gets no copy", skipTheCopy, onFirstTwoNodes(1)],
] as const)("the checker sees an app go below its limit when %s", async ([, bug, traits]) => {
  const drain = async (tamper?: typeof bug) => {
    const { cloud, ids, pass } = await fixture({ tamper, apps: [{ name: "web", ...traits }] });
    for (const id of ids.slice(0, 2)) cloud.scaleIn(id);
    await pass(5 * MINUTE);
  };
  await drain();
  await expect(drain(bug)).rejects.toMatchObject({ promised: "apps-keep-limits" });
});

test("the checker sees a long grace period cut a PDB short", async () => {
  const { world, cloud, ids, pass } = await fixture({
    apps: [{ ...WEB, budgets: [0], graceMs: 10 * MINUTE }],
    policy: { drainDeadlineMs: 5 * MINUTE },
  });
  cloud.scaleIn(ids[0]);
  await pass(2 * MINUTE);
  void clusterPort(world.replicas[0]).deletePod(world.workloads.podsOf("web")[0]);
  await expect(pass(SECOND)).rejects.toThrow(/budgets-hold.*first half/);
});

test("the checker sees a failed surge that is never undone", async () => {
  const tamper = withCluster((cluster) => ({
    patchPod: (pod, patch) => (patch.labels[HASH_LABEL] === null ? cluster.patchPod(pod, patch) : Promise.resolve(pod)),
  }));
  const { cloud, ids, pass } = await fixture({ tamper, apps: [{ name: "solo", quota: 1, budgets: [1] }] });
  cloud.scaleIn(ids[0]);
  await expect(pass(20 * MINUTE)).rejects.toMatchObject({ promised: "surges-end" });
});
