import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import type { ConditionChange } from "../../../src/core/model/ports.ts";
import { MINUTE } from "../world/clock.ts";
import type { Replica } from "../world/replica.ts";
import { isFenced, isWorkload } from "./facts.ts";
import type { Rule } from "./rule.ts";

export const SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/** What other controllers read on a Node is true, is ours to write, and goes when the node stays. */
export const signals: Rule = ({ world, facts, breach }) => {
  const { api, clock } = world;
  /** By Node uid, the reason that we last gave each of our conditions. */
  const ours = new Map<string, Map<string, string>>();
  const staleSinceMs = new Map<string, number>();
  const isOurs = ({ uid }: NodeView, { type, reason }) => ours.get(uid)?.get(type) === reason;

  function judge(node: NodeView, { type, to }: ConditionChange, replica: Replica) {
    const current = node.lifecycleConditions?.find((each) => each.type === type);
    if (current && !isOurs(node, current)) breach("only-ours", `someone else's ${type} on ${node.name} was changed`);
    ours.set(node.uid, (ours.get(node.uid) ?? new Map()).set(type, to?.reason));
    if (type !== "Drained" || to?.status !== "True") return;
    const readAtMs = facts.freshReadAtMs(replica, node.name);
    const hasRead = readAtMs > -Infinity;
    const isSeen = (pod: PodView) => !hasRead || (facts.boundAtMs.get(pod.uid) ?? 0) < readAtMs;
    const pod = api.podsOn(node.name).filter(isWorkload).find(isSeen);
    if (pod) breach("empty-before-release", `${node.name} was called Drained under ${pod.name}`);
    else if (!hasRead) breach("unknown-is-not-empty", `${node.name} was called Drained with no fresh list`);
  }

  world.on("call", ({ action, input: { node, patch }, replica }) => {
    if (action !== "patch nodes/status" || api.nodes.get(node.uid)?.version !== node.version) return;
    for (const change of patch.conditions) judge(node, change, replica);
  });
  api.nodes.listeners.add(({ after }) => {
    if (after && isFenced(after) && after.annotations[SCALE_DOWN_DISABLED] !== "true")
      breach("budgets-hold", `${after.name} is fenced, and cluster-autoscaler may drain it`);
  });
  return () => {
    for (const uid of ours.keys()) {
      const node = api.nodes.get(uid);
      if (node === undefined) ours.delete(uid);
      const isStale =
        node?.lifecycleConditions?.some((each) => isOurs(node, each)) && !("lastcall/departure" in node.annotations);
      if (!isStale) staleSinceMs.delete(uid);
      else if (!staleSinceMs.has(uid)) staleSinceMs.set(uid, clock.now());
      else if (clock.now() > staleSinceMs.get(uid) + 2 * MINUTE && facts.hasBeenCalmFor(2 * MINUTE))
        breach("kill-it-anywhere", `${node.name} is staying, and still has our conditions`);
    }
  };
};
