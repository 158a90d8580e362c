/** Nodes, volumes and pods that use every rule of the fit check, drawn from few enough values that they often clash. */

import type { KubeObject } from "../../lab/kube/api.ts";
import { BACKGROUND_LABEL } from "../../lab/kube/cluster.ts";
import { Random } from "../../simulation/world/random.ts";

export const HOST = "kubernetes.io/hostname";
export const ZONE = "topology.kubernetes.io/zone";
export const ZONES = ["a", "b", "c"];
export const RUNTIME_CLASS = "sandboxed";
const GPU = "example.com/gpu";
const NAMESPACES = ["default", "default", "default", "kube-public"];
const APPS = ["web", "db", "api", "cache"];
const TAINT_KEYS = ["dedicated", "node.cilium.io/agent-not-ready"];

export class RandomSpecs {
  readonly #random: Random;

  constructor(seed: number) {
    this.#random = new Random(seed);
  }

  pick = <Item>(items: readonly Item[]) => items[this.#random.between(0, items.length - 1)];
  maybe = <Value>(probability: number, value: Value) => (this.#random.chance(probability) ? value : undefined);

  node(name: string): KubeObject {
    const { pick, maybe } = this;
    const allocatable = {
      ...{ cpu: pick(["2", "3500m", "8"]), memory: pick(["4Gi", "9G"]), pods: pick(["5", "30", "30"]) },
      ...{ "ephemeral-storage": "10Gi", [GPU]: maybe(0.4, "2") },
    };
    const taint = { key: pick(TAINT_KEYS), value: "x", effect: pick(["NoSchedule", "NoSchedule", "PreferNoSchedule"]) };
    const labels = { [HOST]: name, [ZONE]: maybe(0.9, pick(ZONES)), tier: maybe(0.8, pick(["1", "2", "3"])) };
    return {
      ...{ apiVersion: "v1", kind: "Node", metadata: { name, labels } },
      spec: { taints: maybe(0.4, [taint]), unschedulable: maybe(0.15, true) },
      status: { capacity: allocatable, allocatable, conditions: [{ type: "Ready", status: "True" }] },
    };
  }

  /** A volume named for the zone, and a claim on it. */
  static volume(zone: string): KubeObject[] {
    const name = `in-${zone}`;
    const common = { accessModes: ["ReadWriteMany"], storageClassName: "" };
    const isLabelled = zone === ZONES[0] || undefined;
    const required = { nodeSelectorTerms: [{ matchExpressions: [{ key: ZONE, operator: "In", values: [zone] }] }] };
    const source = { nfs: { server: "127.0.0.1", path: "/" }, capacity: { storage: "1Gi" } };
    return [
      {
        ...{ apiVersion: "v1", kind: "PersistentVolume", metadata: { name, labels: isLabelled && { [ZONE]: zone } } },
        spec: { ...common, ...source, nodeAffinity: isLabelled ? undefined : { required } },
      },
      {
        ...{ apiVersion: "v1", kind: "PersistentVolumeClaim" },
        metadata: { name },
        spec: { ...common, volumeName: name, resources: { requests: { storage: "1Gi" } } },
      },
    ];
  }

  pod(name: string, nodeNames: readonly string[]): KubeObject {
    const { pick, maybe } = this;
    const namespace = pick(NAMESPACES);
    const app = pick(APPS);
    const init = (index: number) => ({ ...this.#container(`init-${index}`), restartPolicy: maybe(0.5, "Always") });
    const claim = { name: "data", persistentVolumeClaim: { claimName: `in-${pick(ZONES)}` } };
    const required = (terms: unknown) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });
    const nodeSelectorTerms = [this.#nodeTerm(nodeNames), maybe(0.3, this.#nodeTerm(nodeNames))].filter(Boolean);
    const spec = {
      containers: [this.#container("main"), maybe(0.2, this.#container("second"))].filter(Boolean),
      initContainers: maybe(0.25, [init(0), init(1)]),
      resources: maybe(0.08, { requests: pick([{ cpu: "2500m" }, { memory: "4Gi" }]) }),
      runtimeClassName: maybe(0.15, RUNTIME_CLASS),
      nodeSelector: maybe(0.1, { [ZONE]: pick(ZONES) }),
      tolerations: maybe(0.4, [this.#toleration()]),
      volumes: namespace === "default" ? maybe(0.15, [claim]) : undefined,
      affinity: {
        nodeAffinity: maybe(0.35, required({ nodeSelectorTerms })),
        podAntiAffinity: maybe(0.2, required([this.#podTerm(app)])),
        podAffinity: maybe(0.03, required([this.#podTerm(app)])),
      },
      topologySpreadConstraints: maybe(
        0.5,
        pick([[HOST], [ZONE], [HOST, ZONE]]).map((key) => this.#spread(key, app)),
      ),
    };
    const labels = { app, revision: pick(["1", "2"]), [BACKGROUND_LABEL]: "true" };
    return { apiVersion: "v1", kind: "Pod", metadata: { name, namespace, labels }, spec };
  }

  /** Among pods with every rule, a spread is seldom what decides. These are small, and have few other rules. */
  spreadPod(name: string, nodeNames: readonly string[]): KubeObject {
    const { metadata, spec, ...rest } = this.pod(name, nodeNames);
    const app = this.pick(APPS.slice(0, 2));
    const keys = this.pick([[HOST], [HOST], [ZONE], [HOST, ZONE]]);
    return {
      ...rest,
      metadata: { ...metadata, labels: { ...metadata.labels, app } },
      spec: {
        containers: [{ name: "main", image: "stand-in" }],
        ...{ tolerations: this.maybe(0.3, spec.tolerations), affinity: { nodeAffinity: spec.affinity.nodeAffinity } },
        topologySpreadConstraints: keys.map((key) => this.#spread(key, app)),
      },
    };
  }

  #container(name: string) {
    const { pick, maybe } = this;
    const gpu = maybe(0.06, "1");
    const requests = {
      ...{ cpu: maybe(0.7, pick(["50m", "0.25", "600m"])), memory: maybe(0.5, pick(["100M", "512Mi", "1Gi"])) },
      ...{ "ephemeral-storage": maybe(0.05, "6Gi"), [GPU]: gpu },
    };
    // One pod may not ask for a port twice.
    const hostPort = { main: 80, second: 81, "init-0": 82, "init-1": 83 }[name];
    const port = { containerPort: hostPort, hostPort, protocol: pick(["TCP", "TCP", "UDP"]) };
    const ports = maybe(0.25, [{ ...port, hostIP: pick([undefined, "0.0.0.0", "127.0.0.1", "127.0.0.2"]) }]);
    return { name, image: "stand-in", ports, resources: { requests, limits: { [GPU]: gpu } } };
  }

  #toleration() {
    const key = this.pick(TAINT_KEYS);
    return this.pick([
      { operator: "Exists" },
      { key, operator: "Exists" },
      { key, value: this.pick(["x", "y"]), effect: this.pick(["NoSchedule", "NoExecute"]) },
    ]);
  }

  #nodeTerm(nodeNames: readonly string[]) {
    const { pick } = this;
    const byName = { matchFields: [{ key: "metadata.name", operator: "In", values: [pick(nodeNames)] }] };
    const expression = pick([
      { key: ZONE, operator: pick(["In", "NotIn"]), values: [pick(ZONES)] },
      { key: "tier", operator: pick(["Gt", "Lt"]), values: ["2"] },
      { key: "tier", operator: pick(["Exists", "DoesNotExist"]) },
    ]);
    return this.maybe(0.05, {}) ?? pick([byName, { matchExpressions: [expression] }]);
  }

  #podTerm(app: string) {
    const { pick, maybe } = this;
    const byName = { matchLabels: { "kubernetes.io/metadata.name": pick(NAMESPACES) } };
    return {
      topologyKey: pick([HOST, HOST, ZONE]),
      labelSelector: { matchLabels: { app: pick([app, pick(APPS)]) } },
      matchLabelKeys: maybe(0.3, ["revision"]),
      namespaces: maybe(0.2, [pick(NAMESPACES)]),
      namespaceSelector: maybe(0.25, pick([{}, byName, { matchLabels: { team: "none" } }])),
    };
  }

  #spread(topologyKey: string, app: string) {
    const { pick, maybe } = this;
    const isRequired = maybe(0.85, true);
    return {
      topologyKey,
      maxSkew: pick([1, 1, 2]),
      whenUnsatisfiable: isRequired ? "DoNotSchedule" : "ScheduleAnyway",
      labelSelector: maybe(0.05, {}) ?? { matchLabels: { app: maybe(0.85, app) ?? pick(APPS) } },
      matchLabelKeys: maybe(0.25, ["revision"]),
      minDomains: isRequired && maybe(0.2, pick([2, 4])),
      nodeAffinityPolicy: maybe(0.4, pick(["Honor", "Ignore"])),
      nodeTaintsPolicy: maybe(0.7, pick(["Honor", "Ignore"])),
    };
  }
}
