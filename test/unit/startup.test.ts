import { expect, test } from "vitest";
import { CSI_DRIVERS_ANNOTATION, startupAmong } from "../../src/core/join/startup.ts";
import { fitOf } from "../../src/core/scheduling/fits.ts";
import { misfitOfBuild } from "../../src/core/verdict/misfit.ts";
import { slimNode } from "../../src/kube/nodes.ts";
import { slimPod } from "../../src/kube/pods.ts";
import { HOUR, MINUTE } from "./drain-views.ts";

const NOW = 100 * HOUR;
const GPU = { "nvidia.com/gpu": "1" };

function node(ageMs: number, { type = "g5", extra = {}, taints = [], annotations = {} } = {}) {
  const time = new Date(NOW - ageMs).toISOString();
  const labels = { "node.kubernetes.io/instance-type": type };
  return slimNode({
    metadata: { name: `${type}-${ageMs}`, creationTimestamp: time, labels, annotations },
    spec: { taints },
    status: {
      conditions: [{ type: "Ready", status: "True", lastTransitionTime: time }],
      allocatable: { cpu: "4", memory: "8Gi", pods: "20", ...extra },
    },
  });
}

const OLD = node(9 * HOUR, { extra: GPU });
const NEW = node(MINUTE);
const withEbs = { annotations: { [CSI_DRIVERS_ANNOTATION]: '{"ebs.csi.aws.com":"i-0abc"}' } };
const NO_NETWORK = { key: "node.kubernetes.io/network-unavailable", effect: "NoSchedule" };

test.for([
  ["a GPU that its peer has", [OLD], NEW, "nvidia.com/gpu"],
  ["a GPU of which it lists none", [OLD], node(MINUTE, { extra: { "nvidia.com/gpu": "0" } }), "nvidia.com/gpu"],
  ["a pod ENI", [node(HOUR, { extra: { "vpc.amazonaws.com/pod-eni": "9" } })], NEW, "pod-eni"],
  ["a CSI driver", [node(HOUR, withEbs)], NEW, "CSI driver ebs.csi.aws.com"],
  ["its network", [node(HOUR)], node(MINUTE, { taints: [NO_NETWORK] }), "network-unavailable"],
  ["what a peer that is just as new has", [node(2 * MINUTE, { extra: GPU })], NEW, "nvidia.com/gpu"],
  ["what every peer has, if none is of its type", [OLD], node(MINUTE, { type: "g6" }), "nvidia.com/gpu"],
])("a new node waits for %s", ([, peers, fresh, text]) => {
  expect(startupAmong([...peers, fresh], 10 * MINUTE, NOW)(fresh)?.text).toContain(text);
});

test.for([
  ["that only another type has", [OLD, node(HOUR, { type: "m7" })], node(MINUTE, { type: "c7" })],
  ["that the last node of its type never got", [OLD, node(HOUR)], NEW],
  ["that only the last node of its type has", [node(HOUR, { extra: GPU }), node(9 * HOUR)], NEW],
  ["for longer than --join-timeout", [OLD], node(10 * MINUTE)],
  ["that is the kubelet's own", [node(HOUR, { extra: { "hugepages-2Mi": "1Gi" } })], NEW],
])("a new node waits for nothing %s", ([, peers, fresh]) => {
  expect(startupAmong([...peers, fresh], 10 * MINUTE, NOW)(fresh)).toBeUndefined();
});

const podAsking = (requests: object, status = {}) =>
  slimPod({ spec: { nodeName: "old", containers: [{ name: "main", resources: { requests } }] }, status });
const CLAIMED = { extendedResourceClaimStatus: { requestMappings: [{ resourceName: "nvidia.com/gpu" }] } };

test.for([
  ["a device plugin's resource", podAsking(GPU), "does-not-fit"],
  ["one that DRA served", podAsking(GPU, CLAIMED), "unknown"],
  ["a DeviceClass by name", podAsking({ "deviceclass.resource.kubernetes.io/gpu.nvidia.com": "1" }), "unknown"],
  ["one that DRA served, and too much CPU", podAsking({ ...GPU, cpu: "5" }, CLAIMED), "does-not-fit"],
])("on a node that lists no GPU, a pod that asks for %s is judged", ([, pod, fit]) => {
  expect(fitOf(pod, NEW, { nodes: [NEW], podsByNode: new Map([[NEW.name, []]]) })).toBe(fit);
});

test("a build is blamed for having too few GPUs, and not for listing none", () => {
  const facts = { old: [node(HOUR, { extra: { "nvidia.com/gpu": "4" } })], others: () => [] };
  const pod = podAsking({ "nvidia.com/gpu": "2" });

  expect(misfitOfBuild(pod, { ...facts, fresh: [NEW] })).toBeUndefined();
  expect(misfitOfBuild(pod, { ...facts, fresh: [OLD] })).toBe("is too large for them");
});
