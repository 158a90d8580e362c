import type { NodeView, PodView } from "../../src/core/model/cluster.ts";
import { judgeFor } from "../../src/core/scheduling/fits.ts";
import { slimNode } from "../../src/kube/nodes.ts";
import { slimPod } from "../../src/kube/pods.ts";
import { volumePlacementOf } from "../../src/kube/volumes.ts";
import { type Api, collectionPath, type KubeObject, podPath } from "../lab/kube/api.ts";
import { BACKGROUND_LABEL } from "../lab/kube/cluster.ts";
import { until } from "../lab/support/until.ts";
import { expect, test } from "./support/fixture.ts";
import { HOST, RandomSpecs, RUNTIME_CLASS, ZONES } from "./support/random-specs.ts";

const CLUSTERS = [
  ...[11, 2222, 333_333, 44_444_444].map((seed) => ({ seed, kind: "pod" as const })),
  ...[555_555_555, 3_666_666_666, 77, 888_888].map((seed) => ({ seed, kind: "spreadPod" as const })),
];
const PODS_PER_CLUSTER = 45;

/** Returns the pod once the scheduler has placed it or turned it down. */
async function submit(api: Api, spec: KubeObject) {
  const path = podPath(await api.create(spec));
  return until(
    async () => {
      const pod = await api.get(path);
      if (pod.status.conditions?.some(({ type }) => type === "PodScheduled")) return slimPod(pod);
    },
    { what: `the scheduler's word on ${path}`, timeoutMs: 20_000 },
  );
}

/** The scheduler hears of nodes and of pods by separate watches. A pod on each node shows that both have caught up. */
async function untilSchedulerKnows(api: Api, node: string) {
  const pod = await api.create({
    ...{
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: `first-on-${node}`, labels: { [BACKGROUND_LABEL]: "true" } },
    },
    spec: {
      containers: [{ name: "main", image: "stand-in" }],
      ...{ nodeSelector: { [HOST]: node }, tolerations: [{ operator: "Exists" }] },
    },
  });
  await expect.poll(async () => (await api.get(podPath(pod))).spec.nodeName).toBe(node);
}

/** A claim that is made before the controller has seen its volume waits for a resync. */
async function createBound(api: Api, [volume, claim]: KubeObject[]) {
  const phaseOf = async (object: KubeObject) =>
    (await api.get(`${collectionPath(object)}/${object.metadata.name}`)).status.phase;
  const created = await api.create(volume);
  await until(async () => (await phaseOf(volume)) === "Available");
  await api.create(claim);
  await until(async () => (await phaseOf(claim)) === "Bound");
  return created;
}

async function runCluster(api: Api, volumes: KubeObject[], { seed, kind }: (typeof CLUSTERS)[number]) {
  const specs = new RandomSpecs(seed);
  const nodeNames = [1, 2, 3, 4, 5].map((index) => `n${index}-${seed}`);
  const placementOf = (claim: string) => volumePlacementOf(volumes.find(({ metadata }) => metadata.name === claim));
  await Promise.all(nodeNames.map((name) => api.create(specs.node(name))));
  // The node lifecycle controller mirrors a cordon in a taint, which a spread that honours taints goes by.
  const nodes = await until(async () => {
    const seen = (await api.list("/api/v1/nodes")).map(slimNode);
    const isMirrored = ({ taints }: NodeView) => taints.some(({ key }) => key === "node.kubernetes.io/unschedulable");
    return seen.every((node) => !node.cordoned || isMirrored(node)) && seen;
  });
  // No kubelet sees these, so they stay Terminating.
  for (const nodeName of nodeNames.slice(0, 3)) {
    const pod = specs[kind](`old-on-${nodeName}`, nodeNames);
    await api.delete(podPath(await api.create({ ...pod, spec: { ...pod.spec, nodeName } })));
  }
  await Promise.all(nodeNames.map((node) => untilSchedulerKnows(api, node)));

  const placed: PodView[] = (await api.list("/api/v1/pods")).map(slimPod);
  const cases = [];
  for (let index = 0; index < PODS_PER_CLUSTER; index++) {
    const { nodeName, ...pod } = await submit(api, specs[kind](`p${index}-${seed}`, nodeNames));
    const judge = judgeFor(
      { ...pod, nodeName: undefined },
      {
        nodes,
        podsByNode: new Map(nodeNames.map((name) => [name, placed.filter((other) => other.nodeName === name)])),
        volumesByPod: new Map([[pod.uid, pod.claimNames.map(placementOf)]]),
      },
    );
    const judged = (nodeName ? nodes.filter(({ name }) => name === nodeName) : nodes).map(judge);
    const fit = ["fits", "unknown", "does-not-fit"].find((answer) => judged.some((each) => each.fit === answer));
    cases.push({ seed, pod: pod.name, nodeName, fit, judged, message: pod.unschedulable?.message });
    // One that stayed could be placed later, unseen.
    if (nodeName) placed.push({ ...pod, nodeName });
    else await api.removePod({ metadata: pod });
  }
  return cases;
}

test("the fit check never rules out a node that the real scheduler chooses", async ({ lab, annotate }) => {
  const { api } = lab.cluster;
  const overhead = { podFixed: { cpu: "700m", memory: "1Gi" } };
  const metadata = { name: RUNTIME_CLASS };
  await api.create({ apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata, handler: "runsc", overhead });
  const volumes = await Promise.all(ZONES.map((zone) => createBound(api, RandomSpecs.volume(zone))));
  const cases = [];
  for (const cluster of CLUSTERS) {
    cases.push(...(await runCluster(api, volumes, cluster)));
    await lab.plane.erase(["pods", "minions"]);
  }
  await api.delete(`/apis/node.k8s.io/v1/runtimeclasses/${RUNTIME_CLASS}`);

  const outcomes = Object.groupBy(cases, ({ nodeName, fit }) => `${nodeName ? "placed" : "refused"}, ${fit}`);
  await annotate(JSON.stringify(Object.entries(outcomes).map(([outcome, { length }]) => `${outcome}: ${length}`)));
  expect(outcomes["placed, does-not-fit"] ?? []).toEqual([]);
  expect(outcomes["refused, fits"] ?? []).toEqual([]);
  expect(cases.filter(({ fit }) => fit === "unknown").length).toBeLessThan(cases.length / 5);
  const rules = new Set(outcomes["refused, does-not-fit"].flatMap(({ judged }) => judged.map(({ rule }) => rule)));
  expect([...rules].sort().join()).toBe("anti-affinity,cordon,host-port,placement,resources,size,spread,taint,volume");
});
