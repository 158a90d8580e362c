import { type BudgetView, type NodeView, nameOf, type PodView } from "../cluster.ts";
import { neverAllows } from "../drain/budget-line.ts";
import { budgetBlocker } from "../drain/budget-rule.ts";
import { stoppingBlocker } from "../drain/evict.ts";
import { holdAnnotationOf } from "../drain/pod-rules.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { isOutdatedTaint } from "../rollout/marks.ts";
import { budgetsOf, mayRunOn, placementAllows } from "../selectors.ts";
import { listOf } from "../text.ts";
import type { Casebook, Cause } from "./casebook.ts";

type Explanation = Pick<Cause, "chain" | "next">;

export function kubectlOn({ namespace, name }: { namespace: string; name: string }, verb: string): string {
  return `kubectl -n ${namespace} ${verb} ${name}`;
}

/** The Deployment rather than its ReplicaSet, since that is what people know and edit. */
export function ownerName(pod: PodView, { read }: Casebook): string | undefined {
  const owner = ownerOf(pod);
  const workload = owner?.kind === "ReplicaSet" ? read.workload(pod.namespace, owner) : undefined;
  const top = (typeof workload === "object" && workload.owner) || owner;
  return top && `${top.kind} ${pod.namespace}/${top.name}`;
}

export function whyPending(pod: PodView, { nodes, read }: Casebook): Explanation {
  const volumes = read.volumePlacements(pod);
  const allowed = nodes.filter(
    (node) => placementAllows(pod.placement, node) && volumes.every((placement) => placementAllows(placement, node)),
  );
  const open = allowed.filter((node) => node.ready && !node.cordoned && mayRunOn(pod, node, isOutdatedTaint));
  const zonesOf = (some: readonly NodeView[]): string[] => [...new Set(some.flatMap(({ zone }) => zone ?? []))].sort();
  const named = [...volumes.flat(), ...pod.placement]
    .flat()
    .flatMap(({ key, operator, values = [] }) => (key.endsWith("/zone") && operator === "In" ? values : []));
  const zones =
    named.length > 0 ? [...new Set(named)] : zonesOf(allowed).length < zonesOf(nodes).length ? zonesOf(allowed) : [];
  const tie = volumes.some((placement) => placement.length > 0) ? "its volume" : "its placement rules";
  const where = zones.length > 0 ? ` in ${listOf(zones)}, to which ${tie} ties it,` : "";
  const root = open.length > 0 ? `no node${where} has room for it` : `no node${where} is open to it`;
  const said = pod.unschedulable ? ` (the scheduler says: ${pod.unschedulable.message.split(". ")[0]})` : "";
  return { chain: [`pod ${nameOf(pod)} is Pending`, root + said], next: kubectlOn(pod, "describe pod") };
}

function whyUnready(pod: PodView, casebook: Casebook): Explanation {
  if (pod.unschedulable) return whyPending(pod, casebook);
  const state = pod.waitingReason
    ? `is in ${pod.waitingReason}`
    : pod.phase === "pending"
      ? "is still starting"
      : "is running but not Ready";
  return {
    chain: [`pod ${nameOf(pod)} ${state}`],
    next: kubectlOn(pod, pod.waitingReason === "CrashLoopBackOff" ? "logs --previous" : "describe pod"),
  };
}

function whyShort(budget: BudgetView, casebook: Casebook): Explanation {
  const { healthyPods, neededPods, expectedPods } = budget;
  const edit = kubectlOn(budget, "edit pdb");
  if (neverAllows(budget))
    return {
      chain: [`it asks for ${neededPods} healthy pods of ${expectedPods}, so it needs loosening or another replica`],
      next: edit,
    };
  const covered = budget.selector ? casebook.read.podsMatching(budget.namespace, budget.selector) : [];
  const unready = covered.filter(({ ready, stopping, phase }) => !ready && !stopping && phase !== "finished");
  const culprit =
    unready.find(({ unschedulable }) => unschedulable) ??
    unready.find(({ waitingReason }) => waitingReason) ??
    unready[0];
  const count = `it needs ${neededPods} healthy pods and has ${healthyPods}`;
  if (culprit === undefined) return { chain: [count], next: kubectlOn(budget, "describe pdb") };
  const { chain, next } = whyUnready(culprit, casebook);
  return { chain: [count, ...chain], next };
}

function budgetCause(pod: PodView, casebook: Casebook): Cause | undefined {
  const budgets = budgetsOf(pod, casebook.budgets);
  const [budget] = budgets;
  if (budget === undefined || pod.phase === "pending") return undefined;
  const { kind, text } = budgetBlocker(pod, budgets);
  const about = { cause: kind, budget: budgets.map(nameOf).join(", ") };
  if (budgets.length > 1)
    return {
      ...about,
      chain: [text],
      next: `kubectl -n ${pod.namespace} get pdb ${budgets.map(({ name }) => name).join(" ")} -o yaml`,
    };
  if (pod.ready) {
    if (budget.disruptionsAllowed > 0) return undefined;
    const { chain, next } = whyShort(budget, casebook);
    return { ...about, chain: [text, ...chain], next };
  }
  if (budget.evictsUnhealthy || (budget.healthyPods >= budget.neededPods && budget.neededPods > 0)) return undefined;
  const next = `${kubectlOn(budget, "patch pdb")} --type merge -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'`;
  return { ...about, chain: [text, ...whyUnready(pod, casebook).chain], next };
}

function stoppingCause(pod: PodView, node: NodeView, { nowMs }: Casebook): Cause {
  // A finalizer is the whole story once the containers are gone, however early that is.
  const { kind, text } = stoppingBlocker(pod, node, pod.containersExited ? Infinity : nowMs);
  if (kind === "dead-kubelet") {
    const outlook =
      "its kubelet does not answer; lastcall releases the node a minute after the pod's grace period ends";
    return { cause: kind, chain: [text, outlook], next: `kubectl describe node ${node.name}` };
  }
  return { cause: kind, chain: [text], next: kubectlOn(pod, kind === "stopping" ? "logs" : "describe pod") };
}

function causeOf(pod: PodView, node: NodeView, casebook: Casebook): Cause | undefined {
  if (pod.stopping) return stoppingCause(pod, node, casebook);
  const annotation = holdAnnotationOf(pod);
  if (annotation !== undefined) {
    const key =
      annotation === "do-not-disrupt"
        ? "karpenter.sh/do-not-disrupt"
        : "cluster-autoscaler.kubernetes.io/safe-to-evict";
    const chain = [`pod ${nameOf(pod)} is marked ${annotation}, and is left to finish for up to --hold-timeout`];
    return { cause: "held-job", chain, next: `${kubectlOn(pod, "annotate pod")} ${key}-` };
  }
  if (ownerOf(pod) === undefined && casebook.policy.ownerless === "hold") {
    return {
      cause: "ownerless",
      chain: [`pod ${nameOf(pod)} has no owner to recreate it, and --ownerless is hold`],
      next: kubectlOn(pod, "delete pod"),
    };
  }
  return budgetCause(pod, casebook);
}

/** Read from the cluster as it is, so it holds with the controller down. */
export function podCause(pod: PodView, node: NodeView, casebook: Casebook): Cause | undefined {
  const cause = causeOf(pod, node, casebook);
  return cause && { ...cause, pod: nameOf(pod), owner: ownerName(pod, casebook) };
}
