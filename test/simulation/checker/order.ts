import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { SECOND } from "../world/clock.ts";
import { isReleasedByOperator } from "./controls.ts";
import { DELETION_MARGIN_MS } from "./exceptions.ts";
import { isWorkload } from "./facts.ts";
import type { Rule } from "./rule.ts";

/** A storage engine or a log shipper outlasts the pods that use it, until the machine itself is about to go. */
export const agentsLast: Rule = ({ world, facts, acts, breach, count }) => {
  const { api, clock } = world;

  function isAboutToGo({ instanceId = "" }: NodeView) {
    const hook = facts.lastDrainHook.get(instanceId);
    const endsMs = [facts.powerEndsAtMs, facts.maintenanceAtMs].map((atMs) => atMs.get(instanceId) ?? Infinity);
    const capMs = hook ? hook.drainFromMs + hook.capMs - 60 * SECOND : Infinity;
    return clock.now() >= Math.min(capMs, ...endsMs) - DELETION_MARGIN_MS - SECOND;
  }

  function stillNeeds(pod: PodView, node: NodeView) {
    const { instanceId = "" } = node;
    // It came back after its eviction, is lastcall's own, or reached the node after the last that lastcall has heard.
    const isLeftBehind =
      pod.tolerations.length > 0 ||
      world.replicas.some(({ podUid }) => podUid === pod.uid) ||
      facts.boundAtMs.get(pod.uid) >= (facts.fencedAtMs.get(node.uid) ?? 0) - SECOND;
    const isOverdue = clock.now() >= facts.earliestDeadlineMs(instanceId) || isReleasedByOperator(world, instanceId);
    const hasHadItsTime =
      isOverdue && clock.now() >= (pod.stopping?.sinceMs ?? Infinity) + Math.min(pod.graceMs, 110 * SECOND);
    const isUser = isWorkload(pod) && !pod.agent && pod.placement.length === 0 && !pod.containersExited;
    return isUser && !isLeftBehind && !hasHadItsTime;
  }

  acts.on("taken", ({ pod, node }) => {
    if (!pod.agent || !pod.ready || !node.ready || acts.isReleased(node) || isAboutToGo(node)) return;
    count("judged: stops of agents");
    const user = api.podsOn(node.name).find((each) => stillNeeds(each, node));
    if (user) breach("agents-stop-last", `${pod.name} was stopped under ${user.name}`);
  });
  return undefined;
};
