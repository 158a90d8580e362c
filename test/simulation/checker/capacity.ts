import type { NodeView } from "../../../src/core/model/cluster.ts";
import type { Instance } from "../../lab/aws/model/types.ts";
import type { World } from "../world/world.ts";
import type { Facts } from "./facts.ts";

/** Whether pods have any node to go to, now or soon. */
export class Capacity {
  /** The last moments at which no node was staying or coming, none was staying, and none was coming. */
  nowhereAtMs = -Infinity;
  noneStayingAtMs = -Infinity;
  noneComingAtMs = -Infinity;
  #was = { staying: true, coming: true };
  readonly #witnesses = new Map<string, Instance | undefined>();
  readonly #world: World;
  readonly #facts: Facts;

  constructor(world: World, facts: Facts) {
    this.#world = world;
    this.#facts = facts;
    world.api.nodes.listeners.add(() => this.refresh());
    world.cloud.on("stateChanged", () => this.refresh());
  }

  refresh() {
    const { api, kubelets, clock } = this.#world;
    const now = {
      staying: this.#someMember("staying", ({ id }) => this.#stays(api.nodeOf(id))),
      coming: this.#someMember(
        "coming",
        ({ id, groupName }) => kubelets.isAlive(id) && !api.nodeOf(id)?.ready && this.#facts.isOurGroup(groupName),
      ),
    };
    for (const { staying, coming } of [this.#was, now]) {
      if (!coming) this.noneComingAtMs = clock.now();
      if (!staying) this.noneStayingAtMs = clock.now();
      if (!coming && !staying) this.nowhereAtMs = clock.now();
    }
    this.#was = now;
  }

  /** The one that was found last time is tried first, which spares a large fleet the search. */
  #someMember(question: string, holds: (instance: Instance) => boolean) {
    const isWitness = (instance?: Instance) =>
      !!instance && /^(InService|Pending)/.test(instance.state) && holds(instance);
    if (!isWitness(this.#witnesses.get(question)))
      this.#witnesses.set(question, this.#world.instances().findLast(isWitness));
    return this.#witnesses.get(question) !== undefined;
  }

  #stays(node: NodeView | undefined) {
    if (node === undefined || !node.ready || node.cordoned) return false;
    const { powerEndsAtMs, maintenanceAtMs, rebalanced } = this.#facts;
    const { instanceId = "", taints } = node;
    const isAdvised = rebalanced.has(instanceId) && this.#world.policy.onRebalance === "replace";
    if (powerEndsAtMs.has(instanceId) || maintenanceAtMs.has(instanceId) || isAdvised) return false;
    return !taints.some(({ effect, key }) => effect === "NoSchedule" && !key.startsWith("lastcall/"));
  }
}
