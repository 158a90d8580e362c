import { expect, test } from "vitest";
import type { Ports } from "../../src/core/model/ports.ts";
import { fixture, WEB } from "./fixture.ts";
import {
  giveUpAfterTimeout,
  ignoreMaxSurge,
  ignoreMinReadySeconds,
  overlookHostPaths,
  overlookLocalVolumes,
  overlookOtherEvictions,
  overlookWork,
  releaseBeforePodsHaveAPlace,
  roundMaxUnavailableUp,
  skipTheCopy,
} from "./planted.ts";
import { MINUTE, SECOND } from "./world/clock.ts";
import { clusterPort } from "./world/cluster-port.ts";
import { pause } from "./world/controls.ts";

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
      if (patch.conditions) return cluster.patchNode(node, patch);
      const record = annotations["lastcall/departure"].replace(/"blockers":.*/, '"blockers":[]}}');
      const stored = cluster.patchNode(node, {
        ...patch,
        annotations: { ...annotations, "lastcall/departure": record },
      });
      return record === node.annotations["lastcall/departure"] ? new Promise(() => {}) : stored;
    },
  })),
  "no-busy-loop": withCluster((cluster) => ({
    async evict(pod) {
      for (;;) await cluster.evict(pod);
    },
  })),
};

test.for(Object.entries(MISBEHAVIOURS))("the checker sees a breach of %s", async ([promised, tamper]) => {
  const { cloud, ids, pass } = await fixture({
    tamper,
    apps: [{ ...WEB, kind: "StatefulSet", budgets: [0] }],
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

const orphanThePod = withCluster((cluster) => ({
  patchPod: (pod, patch) => cluster.patchPod(pod, { ...patch, owner: undefined }),
}));
const overlookServices = withCluster(() => ({ services: async () => [] }));
const overlookEveryPod = withCluster((cluster) => ({ pods: () => cluster.pods({ on: "node", nodeName: "another" }) }));
const ONE = { replicas: 1, on: [0] };
const MEMBER = { ...ONE, kind: "StatefulSet" } as const;

test.for([
  ["empty-before-release", "every pod is overlooked", overlookEveryPod, { ...ONE, kind: "Bare" }],
  ["apps-keep-limits", "it gives up", giveUpAfterTimeout, { ...ONE, broken: { as: "no-image", newPods: true } }],
  ["copies-keep-limits", "maxSurge is ignored", ignoreMaxSurge, { replicas: 3, on: [0, 0, 0] }],
  ["copies-keep-limits", "a pod loses its owner", orphanThePod, ONE],
  ["pods-have-a-place", "a Pending pod is overlooked", releaseBeforePodsHaveAPlace, { ...MEMBER, fits: () => false }],
  ["data-is-kept", "a local volume is overlooked", overlookLocalVolumes, { ...MEMBER, disk: "local" }],
  ["data-is-kept", "a hostPath is overlooked", overlookHostPaths, { ...MEMBER, disk: "host-path" }],
  ["work-finishes", "a bare pod's work is overlooked", overlookWork, { ...ONE, kind: "Bare", workMs: 5 * MINUTE }],
] as const)("the checker sees a breach of %s when %s", async ([promised, , bug, traits]) => {
  const drain = async (tamper?: typeof bug) => {
    const { cloud, ids, pass } = await fixture({ tamper, apps: [{ name: "web", ...traits }] });
    cloud.scaleIn(ids[0]);
    await pass(15 * MINUTE);
  };
  await drain();
  await expect(drain(bug)).rejects.toMatchObject({ promised });
});

test("the checker sees a DaemonSet lose its last endpoint while a successor is starting", async () => {
  const drain = async (tamper?: typeof overlookServices) => {
    const { world, cloud, ids, pass } = await fixture(
      { tamper, apps: [{ name: "dns", kind: "DaemonSet", service: "cluster-ip" }] },
      { desired: 1, max: 2 },
    );
    world.workloads.apply({ name: "dns", startMs: 100 * SECOND });
    cloud.setDesired("blue", 2);
    await pass(40 * SECOND);
    cloud.scaleIn(ids[0]);
    await pass(5 * MINUTE);
  };
  await drain();
  await expect(drain(overlookServices)).rejects.toThrow(/apps-keep-limits.*no endpoint/);
});

test("the checker sees a surged pod outlive its Deployment's scale to zero", async () => {
  const tamper = withCluster((cluster) => ({
    patchPod: (pod, patch) => (patch.owner.kind === "Deployment" ? cluster.patchPod(pod, patch) : Promise.resolve(pod)),
  }));
  const { world, cloud, ids, pass } = await fixture({ tamper, apps: [{ name: "web", ...ONE, startMs: 15 * SECOND }] });
  cloud.scaleIn(ids[0]);
  await pass(10 * SECOND);
  pause(world);
  await pass(4 * SECOND);
  world.workloads.apply({ name: "web", replicas: 0 });
  await expect(pass(5 * MINUTE)).rejects.toMatchObject({ promised: "surges-end" });
});

test("the checker sees a hold of which nobody is told", async () => {
  const { world, cloud, ids, pass } = await fixture({ apps: [{ name: "db", ...MEMBER, disk: "local" }] });
  const emit = world.emit.bind(world);
  world.emit = (name, ...details) => details[0]?.event !== "Blocked" && emit(name, ...details);
  cloud.scaleIn(ids[0]);
  await expect(pass(30 * MINUTE)).rejects.toMatchObject({ promised: "holds-are-loud" });
});

test("the checker takes no report's word for an exception", async () => {
  const tamper = withCluster(() => ({
    namespace: async () => ({ labels: {}, annotations: { "lastcall/drain": "best-effort" } }),
  }));
  const { cloud, ids, pass } = await fixture({ tamper, apps: [{ name: "db", ...MEMBER, disk: "local" }] });
  cloud.scaleIn(ids[0]);
  await expect(pass(5 * MINUTE)).rejects.toMatchObject({ promised: "data-is-kept" });
});

test("the checker counts the disk of a node that stays dead as an exception", async () => {
  const { world, cloud, ids, pass, tally } = await fixture({ apps: [{ name: "db", ...MEMBER, disk: "local" }] });
  world.kubelets.kill(ids[0]);
  cloud.scaleIn(ids[0]);
  await pass(15 * MINUTE);
  expect([world.disks.lost().length, tally.get("exception: dead-node")]).toEqual([1, 1]);
});
