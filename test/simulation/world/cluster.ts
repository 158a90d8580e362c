import type {
  AttachmentView,
  BudgetView,
  Labels,
  NamespaceView,
  NodeView,
  PodView,
  VolumeView,
} from "../../../src/core/model/cluster.ts";
import { ApiError } from "../../../src/core/model/errors.ts";
import type { EvictionAnswer, LeaseView, MetadataPatch, NodePatch, PodPatch } from "../../../src/core/model/ports.ts";
import type { App } from "./app.ts";
import type { SimulatedClock } from "./clock.ts";
import type { Random } from "./random.ts";
import { Store } from "./store.ts";

const WEBHOOK_FAILURES = {
  denies: { kind: "rejected", code: "400", detail: 'admission webhook "labels.example.com" denied the request' },
  fails: { kind: "unavailable", code: "500", detail: 'failed calling webhook "labels.example.com"' },
} as const;

function webhookError(action: string, how: keyof typeof WEBHOOK_FAILURES) {
  const { detail, ...failure } = WEBHOOK_FAILURES[how];
  return new ApiError({ service: "kubernetes", action, ...failure }, detail);
}

function merged(labels: Labels, patch: MetadataPatch = {}) {
  return Object.fromEntries(Object.entries({ ...labels, ...patch }).filter(([, value]) => value !== null)) as Labels;
}

/** The API server: what it stores, and the rules that it applies to writes. */
export class ApiServer {
  readonly nodes: Store<NodeView>;
  readonly pods: Store<PodView>;
  readonly budgets: Store<BudgetView>;
  readonly attachments: Store<AttachmentView>;
  readonly volumes: Store<VolumeView>;
  /** The one that every pod is in. */
  namespace: NamespaceView = { labels: {}, annotations: {} };
  readonly leases = new Map<string, LeaseView>();
  /** Until then nothing in the cluster can read or write. */
  downUntilMs = 0;
  webhookFor: (pod: PodView) => App["webhook"] = () => undefined;
  /** Fail-closed admission webhooks that are down: one on updates of Nodes, and one on some pods' evictions. */
  nodeWebhookDownUntilMs = 0;
  isEvictionWebhookDown: (pod: PodView) => boolean = () => false;
  readonly clock: SimulatedClock;
  readonly random: Random;
  #leaseWrites = 0;

  constructor(clock: SimulatedClock, random: Random) {
    this.clock = clock;
    this.random = random;
    this.nodes = new Store(clock, ({ name, instanceId }) => [`name ${name}`, `instance ${instanceId}`]);
    this.pods = new Store(clock, ({ nodeName, labels }) => [`node ${nodeName}`, `app ${labels.app}`]);
    // Every budget here selects on the label `app`.
    this.budgets = new Store(clock, ({ selector }) => (selector?.[0].values ?? []).map((name) => `app ${name}`));
    this.attachments = new Store(clock);
    this.volumes = new Store(clock, ({ claim }) => [`claim ${claim?.name}`]);
  }

  /** For the cluster's own actors, whose work waits out an outage. */
  later(delayMs: number, task: () => void) {
    this.clock.after(delayMs, () => {
      const waitMs = this.downUntilMs - this.clock.now();
      if (waitMs > 0) this.later(waitMs + this.random.between(0, 5000), task);
      else task();
    });
  }

  nodeOf(instanceId: string) {
    return this.nodes.under(`instance ${instanceId}`).at(0);
  }

  nodeNamed(name: string | undefined) {
    return this.nodes.under(`name ${name}`).at(0);
  }

  podsOn(nodeName: string | undefined) {
    return this.pods.under(`node ${nodeName}`);
  }

  /** The local volume that the claim is bound to. */
  volumeOf(claimName: string | undefined) {
    return this.volumes.under(`claim ${claimName}`).at(0);
  }

  patchNode({ uid, version }: NodeView, patch: NodePatch) {
    const node = this.nodes.get(uid);
    if (node?.version !== version) return "stale";
    if (patch.conditions) {
      const kept = (node.lifecycleConditions ?? []).filter(
        ({ type }) => !patch.conditions?.some((each) => each.type === type),
      );
      const set = patch.conditions.flatMap(({ type, to }) =>
        to ? { type, status: to.status, reason: to.reason } : [],
      );
      return this.nodes.update(uid, { lifecycleConditions: [...kept, ...set] }) as NodeView;
    }
    if (this.clock.now() < this.nodeWebhookDownUntilMs) throw webhookError("patch nodes", "fails");
    return this.nodes.update(uid, {
      taints: patch.taints ?? node.taints,
      cordoned: patch.cordoned ?? node.cordoned,
      labels: merged(node.labels, patch.labels),
      annotations: merged(node.annotations, patch.annotations),
    }) as NodeView;
  }

  patchPod(uid: string, { labels, annotations, owner }: PodPatch) {
    const pod = this.pods.get(uid);
    if (pod === undefined) return undefined;
    const webhook = this.webhookFor(pod);
    if (webhook === "denies" || webhook === "fails") throw webhookError("patch pods", webhook);
    return this.pods.update(uid, {
      labels: webhook === "keeps-labels" ? pod.labels : merged(pod.labels, labels),
      annotations: merged(pod.annotations, annotations),
      owner: webhook === "keeps-labels" ? pod.owner : owner,
    });
  }

  evict(uid: string): EvictionAnswer {
    const pod = this.pods.get(uid);
    if (pod === undefined) return { kind: "gone" };
    if (this.isEvictionWebhookDown(pod)) throw webhookError("evict pods", "fails");
    const isGuarded = pod.phase === "running" && pod.stopping === undefined;
    const [budget, ...others] = isGuarded ? this.budgets.under(`app ${pod.labels.app}`) : [];
    if (others.length > 0) return { kind: "overlap" };
    const isSpare = budget && !pod.ready && budget.neededPods > 0 && budget.healthyPods >= budget.neededPods;
    if (budget && !isSpare) {
      if (budget.disruptionsAllowed === 0) return { kind: "budget" };
      this.budgets.update(budget.uid, { disruptionsAllowed: budget.disruptionsAllowed - 1 });
    }
    this.deletePod(uid);
    return { kind: "accepted" };
  }

  deletePod(uid: string) {
    const pod = this.pods.get(uid);
    if (pod === undefined || pod.stopping) return;
    const sinceMs = this.clock.now();
    if (pod.nodeName === undefined || pod.phase === "finished") this.pods.remove(uid);
    else this.pods.update(uid, { stopping: { sinceMs, dueAtMs: sinceMs + pod.graceMs } });
  }

  writeLease(name: string, lease: Omit<LeaseView, "version">, over: LeaseView | undefined) {
    if (this.leases.get(name)?.version !== over?.version) return "stale";
    const written = { ...lease, version: String(++this.#leaseWrites) };
    this.leases.set(name, written);
    return written;
  }
}
