/** ASGs whose nodes are not like the others': the control plane's, and those that are Ready before they are able. */
import type { NodeView } from "../../../src/core/model/cluster.ts";
import type { App } from "./app.ts";
import { SECOND } from "./clock.ts";
import type { World } from "./world.ts";

export const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
export const POOL_LABEL = "example.com/pool";
export const GPU = "nvidia.com/gpu";
/** NVIDIA's operator labels a Node some time after it has joined. */
export const HAS_GPU = { "nvidia.com/gpu.present": "true" };
const READINESS_TAINT = { key: "readiness.k8s.io/NetworkReady", effect: "NoSchedule" };

export interface Pool {
  /** The label of its nodes' role, which is also their taint unless they are `open`. */
  role?: string;
  open?: boolean;
  /** As under kOps: a machine boots only once another of its ASG has given up etcd's volumes. */
  sharesVolumes?: boolean;
  /** What a Node gains `lateMs` after it turns Ready. The first Nodes have it at once. */
  late?: keyof typeof LATE | undefined;
  lateMs?: number;
  /** Which of its Nodes ever gain it, as with a DaemonSet that selects some. */
  gains?(node: NodeView): boolean;
  /** Its machines run no kubelet. */
  isBastion?: boolean;
}

const LATE = {
  gpu: ({ allocatable, labels }: NodeView) => ({
    allocatable: { ...allocatable, others: { [GPU]: 100 } },
    labels: { ...labels, ...HAS_GPU },
  }),
  readiness: ({ taints }: NodeView) => ({ taints: taints.filter(({ key }) => key !== READINESS_TAINT.key) }),
  csi: ({ annotations, instanceId }: NodeView) => ({
    annotations: {
      ...annotations,
      "csi.volume.kubernetes.io/nodeid": JSON.stringify({ "ebs.csi.aws.com": instanceId }),
    },
  }),
};

export const etcd = (startMs = 10 * SECOND): App => ({
  ...{ name: "etcd", kind: "Static", startMs },
  fits: ({ labels }) => Object.keys(labels).some((key) => key.startsWith("node-role.")),
});

/** For an app whose pods each ask for a GPU. */
export const NEEDS_GPU: Partial<App> = {
  labels: { [GPU]: "1" },
  fits: ({ allocatable }) => !!allocatable.others?.[GPU],
};

export function runPools({ api, cloud, kubelets }: World, pools: Readonly<Record<string, Pool>>) {
  const { labelsOf } = kubelets;
  kubelets.labelsOf = (instance) => {
    const { groupName = "" } = instance;
    const { role } = pools[groupName] ?? {};
    return { ...labelsOf(instance), [POOL_LABEL]: groupName, ...(role && { [role]: "" }) };
  };

  const createPod = api.pods.create.bind(api.pods);
  api.pods.create = (pod) =>
    createPod(GPU in pod.labels ? { ...pod, requests: { ...pod.requests, others: { [GPU]: 1 } } } : pod);

  const createNode = api.nodes.create.bind(api.nodes);
  api.nodes.create = (node) => {
    const { role, open, late } = pools[node.labels[POOL_LABEL]] ?? {};
    const reserved = role && !open ? [{ key: role, effect: "NoSchedule" }] : [];
    return createNode({ ...node, taints: [...reserved, ...(late === "readiness" ? [READINESS_TAINT] : [])] });
  };

  api.nodes.listeners.add(({ before, after }) => {
    const { late, lateMs = 0, gains = () => true } = pools[after?.labels[POOL_LABEL]] ?? {};
    if (!late || !after.ready || before?.ready || !gains(after)) return;
    api.later(api.clock.now() === api.clock.startMs ? 0 : lateMs, () => {
      const node = api.nodes.get(after.uid);
      if (node) api.nodes.update(node.uid, LATE[late](node));
    });
  });

  const start = kubelets.start.bind(kubelets);
  const volumeHolders = new Map<string, string>();
  kubelets.start = (instance) => {
    const { id, groupName = "" } = instance;
    if (pools[groupName]?.isBastion) return void kubelets.everFailed.add(id);
    const holder = volumeHolders.get(groupName) ?? id;
    if (pools[groupName]?.sharesVolumes && holder !== id && cloud.instance(holder).ec2State === "running") {
      kubelets.everFailed.add(id);
      return void api.later(5 * SECOND, () => cloud.instance(id).ec2State === "running" && kubelets.start(instance));
    }
    volumeHolders.set(groupName, id);
    start(instance);
  };
}
