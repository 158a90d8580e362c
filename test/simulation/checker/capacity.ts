import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { mayUse } from "../world/app.ts";
import { atTemplateSize } from "../world/pods.ts";
import { CLUSTER_NAME } from "../world/replica.ts";
import type { World } from "../world/world.ts";
import type { Facts } from "./facts.ts";

/** Which nodes stay, and what they have room for. */
export class Capacity {
  /** The spells in which no node stayed and no ASG wanted one. */
  readonly offSpells: { fromMs: number; untilMs: number }[] = [];
  readonly #controlPlane = new Set<string | undefined>();
  readonly #world: World;
  readonly #facts: Facts;

  constructor(world: World, facts: Facts) {
    this.#world = world;
    this.#facts = facts;
    world.api.nodes.listeners.add(({ before, after }) => {
      if (after?.taints.some(({ key }) => key.startsWith("node-role."))) this.#controlPlane.add(after.instanceId);
      else this.#controlPlane.delete(before?.instanceId);
      this.refresh();
    });
    world.cloud.on("stateChanged", () => this.refresh());
  }

  refresh() {
    const { api, cloud, clock } = this.#world;
    // A control-plane node takes no workload, so an ASG that wants only those keeps no cluster on.
    const controlPlane = [...this.#controlPlane].map((id) => this.#facts.groupOf.get(id));
    const isWanted = cloud
      .groups()
      .some(
        ({ name, desired, tags }) =>
          tags.has(`kubernetes.io/cluster/${CLUSTER_NAME}`) &&
          desired > controlPlane.filter((each) => each === name).length,
      );
    const isOff = !isWanted && !api.nodes.view().some((node) => this.stays(node));
    const spell = this.offSpells.find(({ untilMs }) => untilMs === Infinity);
    if (isOff && !spell) this.offSpells.push({ fromMs: clock.now(), untilMs: Infinity });
    if (spell && !isOff) spell.untilMs = clock.now();
  }

  /** It takes pods, and nothing is taking it away. */
  stays({ ready, cordoned, instanceId = "", taints }: NodeView) {
    const { powerEndsAtMs, maintenanceAtMs, rebalanced } = this.#facts;
    const { cloud, policy } = this.#world;
    if (!ready || cordoned || taints.some(({ effect }) => effect === "NoSchedule")) return false;
    const isAdvised = rebalanced.has(instanceId) && policy.onRebalance === "replace";
    if (powerEndsAtMs.has(instanceId) || maintenanceAtMs.has(instanceId) || isAdvised) return false;
    return /^(InService|Pending)/.test(cloud.instance(instanceId).state);
  }

  /** Whether the pod fits a staying node after the others that need a place, as the cluster stood `lagMs` ago or now. */
  hasRoom(pod: PodView, others: readonly PodView[], lagMs = 0) {
    const { api, workloads } = this.#world;
    const known = new Set(api.nodes.snapshot(lagMs).items.flatMap((node) => (this.stays(node) ? node.uid : [])));
    const places = api.nodes
      .view()
      .filter((node) => node.name !== pod.nodeName && known.has(node.uid) && this.stays(node))
      .map((node) => {
        const pods = [...api.podsOn(node.name), ...api.pods.snapshot(lagMs, `node ${node.name}`).items];
        const load = new Map(pods.map((each) => [each.uid, each])).values();
        return { node, load: [...load.filter((each) => each.nodeName === node.name && each.phase !== "finished")] };
      });
    const cpuOf = (pods: readonly PodView[]) => pods.reduce((sum, { requests }) => sum + requests.cpuMillis, 0);
    const placeFor = (each: PodView) =>
      places
        .sort((a, b) => cpuOf(a.load) - cpuOf(b.load))
        .find(
          ({ node, load }) =>
            load.length < node.allocatable.pods &&
            cpuOf([...load, each]) <= node.allocatable.cpuMillis &&
            !(each.antiAffinity && load.some(({ labels }) => labels.app === each.labels.app)) &&
            mayUse(workloads.appOf(each), node) &&
            workloads.appOf(each).disk !== "local",
        );
    const successorOf = (each: PodView) => atTemplateSize(each, workloads.appOf(each));
    for (const other of others.map(successorOf)) placeFor(other)?.load.push(other);
    return placeFor(successorOf(pod)) !== undefined;
  }
}
