import type {
  AttachmentView,
  ClaimView,
  DeploymentView,
  Owner,
  PodView,
  Selector,
  ServiceView,
  WorkloadView,
} from "../../core/cluster.ts";
import type { Looked, Surroundings } from "../../core/drain/view.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/time.ts";
import { Lookups } from "../lookups.ts";
import { OnDemand } from "../on-demand.ts";
import type { World } from "../world.ts";
import { SiblingLists } from "./sibling-lists.ts";

const FRESH_FOR_MS = 15 * SECOND_MS;
/** By then the watch has shown the pod as stopping, or the eviction never arrived. */
const TAKEN_FOR_MS = MINUTE_MS;

type Asked = Omit<Surroundings, "memberships" | "hasSomewhereToGo">;

/** What lies around the pods being drained: their workloads, siblings, Services and volumes. Shared by all departures. */
export class Neighbourhood {
  readonly #world: World;
  readonly #workloads: Lookups<WorkloadView | undefined>;
  readonly #deployments: Lookups<DeploymentView | undefined>;
  readonly #claims: Lookups<ClaimView | undefined>;
  readonly #services: Lookups<ServiceView[]>;
  readonly #attachments: OnDemand<AttachmentView>;
  readonly #siblingLists: SiblingLists;
  /** By owner uid. */
  readonly #siblings = new Map<string, OnDemand<PodView>>();
  readonly #takenAtMs = new Map<string, number>();
  #attachmentIndex: { of: readonly AttachmentView[]; byNode: Map<string, AttachmentView[]> } | undefined;

  constructor(world: World) {
    const options = { freshForMs: FRESH_FOR_MS, patienceMs: world.policy.roomTimeoutMs };
    this.#world = world;
    this.#workloads = new Lookups(world, options);
    this.#deployments = new Lookups(world, options);
    this.#claims = new Lookups(world, options);
    this.#services = new Lookups(world, options);
    this.#siblingLists = new SiblingLists(world.cluster);
    this.#attachments = new OnDemand(world.cluster.attachments, world);
  }

  seenBy(wake: () => void): Asked {
    const { cluster } = this.#world;
    return {
      workload: (namespace, owner) => this.#workloads.get(owner.uid, () => cluster.workload(namespace, owner), wake),
      deployment: (namespace, name) =>
        this.#deployments.get(`${namespace}/${name}`, () => cluster.deployment(namespace, name), wake),
      claim: (namespace, name) => this.#claims.get(`${namespace}/${name}`, () => cluster.claim(namespace, name), wake),
      services: (namespace) => this.#services.get(namespace, () => cluster.services(namespace), wake),
      servingPods: (namespace, owner, selector) => this.#servingPods(namespace, owner, selector, wake),
      attachedVolumes: (nodeName) => this.#attachedVolumes(nodeName, wake),
    };
  }

  prepareVolumes(wake: () => void): void {
    this.#attachments.use(wake);
  }

  release(wake: () => void): void {
    this.#attachments.release(wake);
    this.releaseSiblings(wake);
  }

  releaseSiblings(wake: () => void): void {
    for (const [uid, siblings] of this.#siblings) {
      siblings.release(wake);
      if (!siblings.isUsed) this.#siblings.delete(uid);
    }
  }

  /** Called as a pod's eviction or surge is sent, so that a node planning a moment later does not count on that pod. */
  take({ uid }: PodView): void {
    const nowMs = this.#world.clock.now();
    for (const [taken, atMs] of this.#takenAtMs) {
      if (nowMs < atMs + TAKEN_FOR_MS) break;
      this.#takenAtMs.delete(taken);
    }
    this.#takenAtMs.delete(uid);
    this.#takenAtMs.set(uid, nowMs);
  }

  giveBack({ uid }: PodView): void {
    this.#takenAtMs.delete(uid);
  }

  #attachedVolumes(nodeName: string, wake: () => void): Looked<string[]> {
    const all = this.#attachments.look(wake);
    if (typeof all === "string") return all;
    if (this.#attachmentIndex?.of !== all)
      this.#attachmentIndex = { of: all, byNode: Map.groupBy(all, (each) => each.nodeName) };
    return (this.#attachmentIndex.byNode.get(nodeName) ?? []).flatMap(({ volumeName }) => volumeName ?? []);
  }

  #servingPods(namespace: string, owner: Owner, selector: Selector, wake: () => void): Looked<PodView[]> {
    const world = this.#world;
    const siblings = this.#siblings.get(owner.uid) ?? new OnDemand(this.#siblingLists.of(namespace, selector), world);
    this.#siblings.set(owner.uid, siblings);
    const pods = siblings.look(wake);
    if (typeof pods === "string") return pods;
    const isTaken = ({ uid }: PodView): boolean =>
      world.clock.now() < (this.#takenAtMs.get(uid) ?? -Infinity) + TAKEN_FOR_MS;
    return pods.filter((pod) => pod.owner?.uid === owner.uid && pod.ready && !pod.stopping && !isTaken(pod));
  }
}
