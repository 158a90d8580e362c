import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { type App, mayUse } from "./app.ts";
import type { ApiServer } from "./cluster.ts";
import { atTemplateSize, requestsOf } from "./pods.ts";
import { nodeNameOf } from "./volumes.ts";

const isOpen = ({ cordoned, taints }: NodeView) => !cordoned && taints.every(({ effect }) => effect !== "NoSchedule");

/** As the real one does in a large cluster, it goes round the nodes and stops when it has found enough. */
const ENOUGH_NODES = 100;

const NOTHING = { cpuMillis: 0, memoryBytes: 0, pods: 0 };

export class Scheduler {
  #next = 0;
  /** By node name, the pods that are on their way to it. */
  readonly #arriving = new Map<string, Set<PodView>>();
  readonly #api: ApiServer;
  readonly #bindWindowMs: number;
  readonly #retry: () => void;
  /** By pod uid, the node that has been chosen for it but not yet bound. */
  readonly #chosen = new Map<string, string>();

  constructor(api: ApiServer, bindWindowMs: number, retry: () => void) {
    this.#api = api;
    this.#bindWindowMs = bindWindowMs;
    this.#retry = retry;
  }

  /** Where one more pod like this could go just now, best first. */
  nodesFor(pod: PodView, app: App) {
    const api = this.#api;
    const wanted = atTemplateSize(pod, app).requests;
    const volume = api.volumeOf(pod.claimNames[0]);
    const nodes = volume ? api.nodes.under(`name ${nodeNameOf(volume)}`) : api.nodes.view();
    const found: { node: NodeView; crowding: number }[] = [];
    const first = nodes.length > ENOUGH_NODES ? this.#next : 0;
    for (let tried = 0; tried < nodes.length && found.length < ENOUGH_NODES; tried++) {
      const node = nodes[(first + tried) % nodes.length];
      this.#next = (first + tried + 1) % nodes.length;
      if (!node.ready || !(isOpen(node) || pod.tolerations.length > 0)) continue;
      const arriving = [...(this.#arriving.get(node.name) ?? [])].filter(({ uid }) => api.pods.get(uid));
      const load = [...api.podsOn(node.name).filter(({ phase }) => phase !== "finished"), ...arriving];
      const cpuMillis = load.reduce((sum, { requests }) => sum + requests.cpuMillis, wanted.cpuMillis);
      if (load.length >= node.allocatable.pods || cpuMillis > node.allocatable.cpuMillis) continue;
      const siblings = load.filter(({ labels }) => labels.app === pod.labels.app).length;
      if (!mayUse(app, node) || (pod.antiAffinity && siblings > 0)) continue;
      const isAvoided = pod.tolerations.length === 0 && node.taints.some(({ effect }) => effect === "PreferNoSchedule");
      found.push({ node, crowding: Number(isAvoided) * 1e6 + siblings * 1000 + load.length });
    }
    return found.sort((a, b) => a.crowding - b.crowding).map(({ node }) => node);
  }

  /** Here because a pod may grow only into room that no pod on its way has been promised. */
  resize({ uid, nodeName = "", requests }: PodView, cpuMillis: number) {
    const api = this.#api;
    const load = [...api.podsOn(nodeName), ...(this.#arriving.get(nodeName) ?? [])].filter((pod) => pod.uid !== uid);
    const total = load.reduce((sum, pod) => sum + pod.requests.cpuMillis, cpuMillis);
    if (total > (api.nodeNamed(nodeName)?.allocatable.cpuMillis ?? 0)) return;
    const resize = { ...requestsOf(cpuMillis), initPeak: NOTHING, overhead: NOTHING, isAutoscaled: false };
    api.pods.update(uid, { requests: { ...requests, cpuMillis }, resize });
  }

  /** The choice and the binding are apart, so a pod can land on a node that has been fenced in between. */
  schedule(pod: PodView, app: App) {
    if (this.#chosen.has(pod.uid)) return;
    const api = this.#api;
    const [node] = this.nodesFor(pod, app);
    if (node === undefined) {
      const unschedulable = pod.unschedulable ?? { sinceMs: api.clock.now(), message: "no node has room" };
      api.pods.update(pod.uid, { unschedulable });
      return;
    }
    this.#chosen.set(pod.uid, node.name);
    this.#arriving.set(node.name, (this.#arriving.get(node.name) ?? new Set<PodView>()).add(pod));
    api.clock.after(api.random.between(1, this.#bindWindowMs), () => {
      this.#chosen.delete(pod.uid);
      this.#arriving.get(node.name)?.delete(pod);
      if (api.clock.now() < api.downUntilMs || !api.nodes.get(node.uid) || !api.pods.get(pod.uid)) this.#retry();
      else api.pods.update(pod.uid, { nodeName: node.name, unschedulable: undefined });
    });
  }
}
