import { DRAIN_ANNOTATION, SAFE_TO_EVICT } from "../drain/annotations.ts";
import { neverAllows } from "../drain/budget-queue.ts";
import { stoppingBlocker } from "../drain/evict.ts";
import type { Obstacle } from "../drain/obstacles.ts";
import { obstaclesOf } from "../drain/obstacles.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { type BudgetView, type NodeView, nameOf, type PodView } from "../model/cluster.ts";
import { countOf, listOf } from "../model/text.ts";
import { budgetsOf } from "../scheduling/selectors.ts";
import type { Cause, DiagnosisInput } from "./input.ts";
import type { Explanation } from "./pending.ts";
import { kubectlOn, whyPending } from "./pending.ts";

/** The Deployment rather than its ReplicaSet, since that is what people know and edit. */
export function ownerName(pod: PodView, { ask }: DiagnosisInput): string | undefined {
  const owner = ownerOf(pod);
  const workload = owner?.kind === "ReplicaSet" ? ask("workload", pod.namespace, owner) : undefined;
  const top = (typeof workload === "object" && workload.owner) || owner;
  return top && `${top.kind} ${pod.namespace}/${top.name}`;
}

function unreadyState({ stopping, finalizers, waitingReason, phase }: PodView): string {
  if (stopping) return `cannot be replaced while it has the finalizer ${listOf(finalizers)}`;
  if (waitingReason) return `is in ${waitingReason}`;
  return phase === "pending" ? "is still starting" : "is running but not Ready";
}

export function whyUnready(pod: PodView, input: DiagnosisInput): Explanation {
  if (pod.unschedulable) return whyPending(pod, input);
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

function whyShort(budget: BudgetView, input: DiagnosisInput): Explanation {
  const { healthyPods, neededPods, expectedPods } = budget;
  const edit = kubectlOn(budget, "edit pdb");
  if (neverAllows(budget))
    return {
      chain: [
        `the PDB must keep ${neededPods} of ${countOf(expectedPods, "pod")} healthy, so none can ever be evicted`,
      ],
      next: edit,
    };
  const { namespace, selector } = budget;
  const selected = selector && input.ask("pods", { on: "labels", namespace, selector });
  const covered = typeof selected === "object" ? selected : [];
  const unready = covered.filter(({ ready, stopping, phase }) => !ready && !stopping && phase !== "finished");
  const culprit =
    unready.find(({ unschedulable }) => unschedulable) ??
    unready.find(({ waitingReason }) => waitingReason) ??
    covered.find(blocksItsSuccessor) ??
    unready[0];
  const count = `the PDB must keep ${neededPods} of ${countOf(expectedPods, "pod")} healthy, and has ${healthyPods}`;
  if (culprit === undefined) return { chain: [count], next: kubectlOn(budget, "describe pdb") };
  return following(count, whyUnready(culprit, input));
}

function obstacleCause(obstacle: Obstacle, pod: PodView, input: DiagnosisInput): Cause {
  const cause = obstacle.kind;
  switch (obstacle.kind) {
    case "ownerless":
      return { cause, chain: [obstacle.blocker.text], next: kubectlOn(pod, "delete pod") };
    case "held-job": {
      const chain = [`pod ${nameOf(pod)} ${obstacle.reason}, and is left to finish for up to --hold-timeout`];
      const change = obstacle.annotationKey ? `${obstacle.annotationKey}-` : `--overwrite ${SAFE_TO_EVICT}=true`;
      return { cause, chain, next: `${kubectlOn(pod, "annotate pod")} ${change}` };
    }
    case "overlapping-budgets": {
      const { budgets, blocker } = obstacle;
      const next = `kubectl -n ${pod.namespace} get pdb ${budgets.map(({ name }) => name).join(" ")} -o yaml`;
      return { cause, budget: budgets.map(nameOf).join(", "), chain: [blocker.text], next };
    }
    case "budget":
      return {
        cause,
        budget: nameOf(obstacle.budget),
        ...following(obstacle.blocker.text, whyShort(obstacle.budget, input)),
      };
    case "unhealthy-pod": {
      const { budget } = obstacle;
      const next = `${kubectlOn(budget, "patch pdb")} --type merge -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'`;
      const symptom = `pod ${nameOf(pod)} is not Ready, but PDB ${budget.name} blocks its eviction`;
      return { cause, budget: nameOf(budget), ...following(symptom, whyUnready(pod, input)), next };
    }
    default:
      return obstacle satisfies never;
  }
}

function stoppingCause(pod: PodView, node: NodeView, { nowMs }: DiagnosisInput): Cause {
  const { kind, text } = stoppingBlocker(pod, node, nowMs);
  if (kind === "dead-kubelet") {
    const outlook =
      "its kubelet does not answer; lastcall releases the node a minute after the pod's grace period ends";
    return { cause: kind, chain: [text, outlook], next: `kubectl describe node ${node.name}` };
  }
  return { cause: kind, chain: [text], next: kubectlOn(pod, kind === "stopping" ? "logs" : "describe pod") };
}

/** It holds nothing, but whoever asks about its node should know that it will be cut off. */
export function skippedCause(pod: PodView, input: DiagnosisInput): Cause {
  const chain = [`pod ${nameOf(pod)} is annotated ${DRAIN_ANNOTATION}: skip, and stays until its node is gone`];
  const next = `${kubectlOn(pod, "annotate pod")} ${DRAIN_ANNOTATION}-`;
  return { cause: "skipped", chain, next, pod: nameOf(pod), owner: ownerName(pod, input) };
}

/**
 * Read from the cluster as it is, so it holds with the controller down. `told` is the kind of blocker that a running
 * controller gives for this pod: only it knows that a hold has run out, or that a copy is starting.
 */
export function podCause(
  pod: PodView,
  node: NodeView,
  input: DiagnosisInput,
  told: string | undefined,
): Cause | undefined {
  const obstacles = obstaclesOf(pod, budgetsOf(pod, input.budgets), input.policy, input);
  const obstacle = obstacles.find(({ kind }) => kind === (told ?? kind));
  const cause = pod.stopping ? stoppingCause(pod, node, input) : obstacle && obstacleCause(obstacle, pod, input);
  return cause && { ...cause, pod: nameOf(pod), owner: ownerName(pod, input) };
}
