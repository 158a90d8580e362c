import type { AttachmentView, BudgetView, Labels, NodeView, PodView } from "../../../src/core/cluster.ts";
import type { EvictionAnswer, LeaseView, MetadataPatch, NodePatch, PodPatch } from "../../../src/core/ports.ts";
import type { SimulatedClock } from "./clock.ts";
import type { Dice } from "./dice.ts";
import { Store } from "./store.ts";

function merged(labels: Labels, patch: MetadataPatch = {}) {
  return Object.fromEntries(Object.entries({ ...labels, ...patch }).filter(([, value]) => value !== null)) as Labels;
}

/** Every budget here selects on the label `app`. */
export function selects({ selector }: BudgetView, pod: PodView) {
  return selector?.[0].values?.includes(pod.labels.app) ?? false;
}

/** The API server: what it stores, and the rules that it applies to writes. */
export class ApiServer {
  readonly nodes: Store<NodeView>;
  readonly pods: Store<PodView>;
  readonly budgets: Store<BudgetView>;
  readonly attachments: Store<AttachmentView>;
  readonly leases = new Map<string, LeaseView>();
  /** Until then nothing in the cluster can read or write. */
  downUntilMs = 0;
  readonly clock: SimulatedClock;
  readonly dice: Dice;
  #leaseWrites = 0;

  constructor(clock: SimulatedClock, dice: Dice) {
    this.clock = clock;
    this.dice = dice;
    this.nodes = new Store(clock);
    this.pods = new Store(clock);
    this.budgets = new Store(clock);
    this.attachments = new Store(clock);
  }

  /** For the cluster's own actors, whose work waits out an outage. */
  later(delayMs: number, task: () => void) {
    this.clock.after(delayMs, () => {
      const waitMs = this.downUntilMs - this.clock.now();
      if (waitMs > 0) this.later(waitMs + this.dice.between(0, 5000), task);
      else task();
    });
  }

  nodeOf(instanceId: string) {
    return this.nodes.all().find((node) => node.instanceId === instanceId);
  }

  nodeNamed(name: string | undefined) {
    return this.nodes.all().find((node) => node.name === name);
  }

  podsOn(nodeName: string | undefined) {
    return this.pods.all().filter((pod) => pod.nodeName === nodeName);
  }

  patchNode({ uid, version }: NodeView, patch: NodePatch) {
    const node = this.nodes.get(uid);
    if (node?.version !== version) return "stale";
    return this.nodes.update(uid, {
      taints: patch.taints ?? node.taints,
      cordoned: patch.cordoned ?? node.cordoned,
      labels: merged(node.labels, patch.labels),
      annotations: merged(node.annotations, patch.annotations),
    }) as NodeView;
  }

  patchPod(uid: string, { labels, annotations }: PodPatch) {
    const pod = this.pods.get(uid);
    return (
      pod &&
      this.pods.update(uid, { labels: merged(pod.labels, labels), annotations: merged(pod.annotations, annotations) })
    );
  }

  evict(uid: string): EvictionAnswer {
    const pod = this.pods.get(uid);
    if (pod === undefined) return { kind: "gone" };
    const isGuarded = pod.phase === "running" && pod.stopping === undefined;
    const [budget, ...others] = isGuarded ? this.budgets.all().filter((each) => selects(each, pod)) : [];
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
