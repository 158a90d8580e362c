import { randomUUID } from "node:crypto";
import { type KubeObject, podPath } from "../../lab/kube/api.ts";
import { BACKGROUND_LABEL } from "../../lab/kube/cluster.ts";
import { statusAt } from "../../lab/kube/pods.ts";
import type { Lab } from "../../lab/lab.ts";
import { until } from "../../lab/support/until.ts";
import { AGENT_CONTAINER, dressNode } from "./seed-objects.ts";

const PODS_PER_NODE = 12;
const NODES_PER_NAMESPACE = 100;
const MAX_PUTS_PER_TRANSACTION = 128;
const PATIENCE = { timeoutMs: 600_000 };

// The mould and its copies have names of equal length, so a stored pod stays valid protobuf when they are swapped.
const pad = (number: number, width: number) => String(number).padStart(width, "0");
const nodeName = (index: number) => `fleet-${pad(index, 5)}`;
const MOULD = { namespace: "team-xxx", app: "service-xx", node: "fleet-xxxxx" };

type Stored = [key: string, bytes: string];
type Mould = { pod: KubeObject; owner: KubeObject; bytes: string };

const base64 = (bytes: string) => Buffer.from(bytes, "latin1").toString("base64");

/**
 * The large cluster around a workload: nodes in ten groups, each with 12 Ready pods whose budgets allow no eviction.
 * The pods are written straight into etcd, because the API would take minutes over them.
 */
export class BackgroundLoad {
  readonly groups = Array.from({ length: 10 }, (_, index) => `fleet-${index}`);
  nodeCount = 0;
  readonly #lab: Lab;
  #namespaceCount = 0;

  constructor(lab: Lab) {
    this.#lab = lab;
  }

  async growTo(nodeCount: number) {
    if (nodeCount <= this.nodeCount) return;
    const { cluster } = this.#lab;
    const nodes = await this.#addNodes(nodeCount);
    const mould = await this.#castMould();
    const records: Stored[] = [];
    for (let first = 0; first < nodes.length; first += NODES_PER_NAMESPACE) {
      const name = `team-${pad(this.#namespaceCount++, 3)}`;
      await cluster.api.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
      for (let app = 0; app < PODS_PER_NODE; app++) {
        records.push(
          ...appRecords(mould, name, `service-${pad(app, 2)}`, nodes.slice(first, first + NODES_PER_NAMESPACE)),
        );
      }
    }
    await this.#store(records);
    await until(async () => (await this.#healthyPods()) === nodeCount * PODS_PER_NODE, {
      ...PATIENCE,
      what: "the budgets to count every pod of the large cluster",
    });
  }

  /** In the run's namespace, so they are cleared away with it. On later nodes, the stand-in kubelet runs their pods. */
  async addDaemonSets(names: string[]) {
    const { api } = this.#lab.cluster;
    const nodes = Array.from({ length: this.nodeCount }, (_, index) => nodeName(index));
    await this.#store(names.flatMap((name) => daemonSetRecords(name, nodes)));
    const isCounted = ({ status }: KubeObject) => status.numberReady === nodes.length;
    await until(async () => (await api.list("/apis/apps/v1/daemonsets")).every(isCounted), {
      ...PATIENCE,
      what: "the DaemonSets to count their pods",
    });
  }

  async #store(records: Stored[]) {
    const { plane } = this.#lab;
    // A controller that saw an owner before its pods would make more of them.
    await plane.stopApiServer();
    await plane.erase([`replicasets/${MOULD.namespace}`, `pods/${MOULD.namespace}`]);
    for (let first = 0; first < records.length; first += MAX_PUTS_PER_TRANSACTION) {
      const batch = records.slice(first, first + MAX_PUTS_PER_TRANSACTION);
      await plane.transact(batch.map(([key, bytes]) => ({ request_put: { key: base64(key), value: base64(bytes) } })));
    }
    await plane.startApiServer(PATIENCE);
  }

  async #healthyPods() {
    const budgets = await this.#lab.cluster.api.list("/apis/policy/v1/poddisruptionbudgets?resourceVersion=0");
    return budgets.reduce((sum, { status }) => sum + status.currentHealthy, 0);
  }

  async #addNodes(total: number) {
    const lab = this.#lab;
    const names: string[] = [];
    const name = () => names[names.push(nodeName(this.nodeCount + names.length)) - 1];
    for (const [index, group] of this.groups.entries()) {
      if (this.nodeCount === 0) await lab.group(group, { desired: 0, max: 10_000 });
      lab.machines.configure(group, { name, dress: dressNode });
      lab.cloud.setDesired(group, Math.floor((total + index) / this.groups.length));
    }
    await until(() => lab.cluster.nodes.all().length === total, { ...PATIENCE, what: `${total} Nodes` });
    this.nodeCount = total;
    return names;
  }

  /** Has the control plane make one running pod, and reads it back as etcd holds it. */
  async #castMould(): Promise<Mould> {
    const { plane, cluster } = this.#lab;
    const { api } = cluster;
    const { namespace, app, node } = MOULD;
    if (this.#namespaceCount === 0)
      await api.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
    const labels = { app, [BACKGROUND_LABEL]: "true" };
    const container = { name: "main", image: "stand-in", resources: { requests: { cpu: "50m", memory: "128Mi" } } };
    const template = { metadata: { labels }, spec: { nodeName: node, containers: [container] } };
    const owner = await api.create({
      apiVersion: "apps/v1",
      kind: "ReplicaSet",
      metadata: { name: app, namespace },
      spec: { selector: { matchLabels: { app } }, template },
    });
    const pod = await until(async () => (await api.list(`/api/v1/namespaces/${namespace}/pods?resourceVersion=0`))[0]);
    await api.patch(`${podPath(pod)}/status`, { status: statusAt("ready", pod) });
    const key = base64(`/registry/pods/${namespace}/${pod.metadata.name}`);
    const { responses } = JSON.parse(await plane.transact([{ request_range: { key } }]));
    return { pod, owner, bytes: Buffer.from(responses[0].response_range.kvs[0].value, "base64").toString("latin1") };
  }
}

function appRecords({ pod, owner, bytes }: Mould, namespace: string, app: string, nodes: string[]): Stored[] {
  const { creationTimestamp } = owner.metadata;
  const metadata = () => ({ name: app, namespace, uid: randomUUID(), generation: 1, creationTimestamp });
  const spec = { ...JSON.parse(JSON.stringify(owner.spec).replaceAll(MOULD.app, app)), replicas: nodes.length };
  const replicaSet = { apiVersion: "apps/v1", kind: "ReplicaSet", metadata: metadata(), spec };
  const budget = {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: metadata(),
    spec: { selector: spec.selector, minAvailable: nodes.length },
  };
  const pods = nodes.map((node): Stored => {
    const name = `${app}-${node.slice(-5)}`;
    const copy = bytes
      .replaceAll(pod.metadata.name, name)
      .replaceAll(pod.metadata.uid, randomUUID())
      .replaceAll(owner.metadata.uid, replicaSet.metadata.uid)
      .replaceAll(MOULD.namespace, namespace)
      .replaceAll(MOULD.app, app)
      .replaceAll(MOULD.node, node);
    return [`/registry/pods/${namespace}/${name}`, copy];
  });
  return [
    [`/registry/replicasets/${namespace}/${app}`, JSON.stringify(replicaSet)],
    [`/registry/poddisruptionbudgets/${namespace}/${app}`, JSON.stringify(budget)],
    ...pods,
  ];
}

function daemonSetRecords(name: string, nodes: string[]): Stored[] {
  const since = new Date(Date.now() - 3_600_000).toISOString();
  const metadata = (name: string) => ({ name, namespace: "default", uid: randomUUID(), creationTimestamp: since });
  const labels = { app: name, "app.kubernetes.io/part-of": "agents" };
  const template = {
    metadata: { labels },
    spec: { containers: [AGENT_CONTAINER], tolerations: [{ operator: "Exists" }] },
  };
  const spec = { selector: { matchLabels: { app: name } }, template, updateStrategy: { type: "OnDelete" } };
  const owner = { apiVersion: "apps/v1", kind: "DaemonSet", metadata: { ...metadata(name), generation: 1 }, spec };
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "DaemonSet", name, uid: owner.metadata.uid, controller: true },
  ];
  const pods = nodes.map((nodeName): Stored => {
    const pod = {
      ...{ apiVersion: "v1", kind: "Pod", spec: { ...template.spec, nodeName } },
      metadata: {
        ...metadata(`${name}-${nodeName}`),
        labels: { ...labels, [BACKGROUND_LABEL]: "true" },
        ownerReferences,
      },
    };
    const status = statusAt("ready", { ...pod, status: { startTime: since } });
    return [`/registry/pods/default/${pod.metadata.name}`, JSON.stringify({ ...pod, status })];
  });
  return [[`/registry/daemonsets/default/${name}`, JSON.stringify(owner)], ...pods];
}
