import { expect, test } from "vitest";
import type { Ports } from "../../src/core/ports.ts";
import { fixture, WEB } from "./fixture.ts";
import { MINUTE } from "./world/clock.ts";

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
