import { type BudgetView, type NodeView, nameOf, type PodView } from "../cluster.ts";
import { neverAllows } from "../drain/budget-line.ts";
import { budgetBlocker } from "../drain/budget-rule.ts";
import { stoppingBlocker } from "../drain/evict.ts";
import { holdAnnotationOf } from "../drain/pod-rules.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { isOutdatedTaint } from "../rollout/marks.ts";
import { budgetsOf, mayRunOn, placementAllows } from "../selectors.ts";
import { countOf, listOf } from "../text.ts";
import type { Casebook, Cause } from "./casebook.ts";

type Explanation = Pick<Cause, "chain" | "evidence" | "next" | "rootPod">;

function kubectlOn({ namespace, name }: { namespace: string; name: string }, verb: string): string {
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
  const tie = volumes.some((placement) => placement.length > 0) ? "its volume is" : "its placement rules keep it";
  const where = zones.length > 0 ? ` in ${listOf(zones)}` : "";
  const said = pod.unschedulable?.message.split(". ")[0];
  const isFull = open.length > 0 && /Insufficient|Too many pods/.test(said ?? "");
  const root = `no node${where} ${isFull ? "has room for it" : open.length > 0 ? "suits it" : "is open to it"}`;
  return {
    chain: [`pod ${nameOf(pod)} is Pending`, where ? `${root}, and ${tie} there` : root],
    evidence: said,
    next: kubectlOn(pod, "describe pod"),
    rootPod: nameOf(pod),
  };
}

function unreadyState({ stopping, finalizers, waitingReason, phase }: PodView): string {
  if (stopping) return `cannot be replaced while it has the finalizer ${listOf(finalizers)}`;
  if (waitingReason) return `is in ${waitingReason}`;
  return phase === "pending" ? "is still starting" : "is running but not Ready";
}

function whyUnready(pod: PodView, casebook: Casebook): Explanation {
  if (pod.unschedulable) return whyPending(pod, casebook);
  return {
    chain: [`pod ${nameOf(pod)} ${unreadyState(pod)}`],
    next: kubectlOn(pod, pod.waitingReason === "CrashLoopBackOff" ? "logs --previous" : "describe pod"),
    rootPod: nameOf(pod),
  };
}

/** A StatefulSet starts no successor while its pod's object lingers. */
function blocksItsSuccessor({ stopping, containersExited, phase, finalizers, owner }: PodView): boolean {
  const hasEnded = stopping !== undefined && (containersExited || phase === "finished");
  return hasEnded && finalizers.length > 0 && owner?.kind === "StatefulSet";
}

export function following(symptom: string, deeper: Explanation): Explanation {
  return { ...deeper, chain: [symptom, ...deeper.chain] };
}

function whyShort(budget: BudgetView, casebook: Casebook): Explanation {
  const { healthyPods, neededPods, expectedPods } = budget;
  const edit = kubectlOn(budget, "edit pdb");
  if (neverAllows(budget))
    return {
      chain: [`the budget must keep ${neededPods} of ${countOf(expectedPods, "pod")} healthy, so none can ever leave`],
      next: edit,
    };
  const covered = budget.selector ? casebook.read.podsMatching(budget.namespace, budget.selector) : [];
  const unready = covered.filter(({ ready, stopping, phase }) => !ready && !stopping && phase !== "finished");
  const culprit =
    unready.find(({ unschedulable }) => unschedulable) ??
    unready.find(({ waitingReason }) => waitingReason) ??
    covered.find(blocksItsSuccessor) ??
    unready[0];
  const count = `the budget must keep ${neededPods} of ${countOf(expectedPods, "pod")} healthy, and has ${healthyPods}`;
  if (culprit === undefined) return { chain: [count], next: kubectlOn(budget, "describe pdb") };
  return following(count, whyUnready(culprit, casebook));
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
    return { ...about, ...following(text, whyShort(budget, casebook)) };
  }
  if (budget.evictsUnhealthy || (budget.healthyPods >= budget.neededPods && budget.neededPods > 0)) return undefined;
  const next = `${kubectlOn(budget, "patch pdb")} --type merge -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'`;
  const symptom = `pod ${nameOf(pod)} is not Ready, yet budget ${budget.name} shields it`;
  return { ...about, ...following(symptom, whyUnready(pod, casebook)), next };
}

function stoppingCause(pod: PodView, node: NodeView, { nowMs }: Casebook): Cause {
  const { kind, text } = stoppingBlocker(pod, node, nowMs);
  if (kind === "dead-kubelet") {
    const outlook =
      "its kubelet does not answer; lastcall releases the node a minute after the pod's grace period ends";
    return { cause: kind, chain: [text, outlook], next: `kubectl describe node ${node.name}` };
  }
  return { cause: kind, chain: [text], next: kubectlOn(pod, kind === "stopping" ? "logs" : "describe pod") };
}

function holdCause(pod: PodView, casebook: Casebook): Cause | undefined {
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
  return undefined;
}

/**
 * Read from the cluster as it is, so it holds with the controller down. `told` is the kind of blocker that a running
 * controller gives for this pod: only it knows that a hold has run out, or that a copy is starting.
 */
export function podCause(
  pod: PodView,
  node: NodeView,
  casebook: Casebook,
  told: string | undefined,
): Cause | undefined {
  const cause = pod.stopping
    ? stoppingCause(pod, node, casebook)
    : [holdCause(pod, casebook), budgetCause(pod, casebook)].find(
        (each) => each && each.cause === (told ?? each.cause),
      );
  return cause && { ...cause, pod: nameOf(pod), owner: ownerName(pod, casebook) };
}
