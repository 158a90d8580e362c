import { DRAIN_ANNOTATION, doNotEvictOf, SAFE_TO_EVICT } from "../drain/annotations.ts";
import { appOf, appText } from "../drain/apps/app.ts";
import { gateText, isFailing } from "../drain/apps/pod-state.ts";
import { FIND_CONTROLLER, podsThatMissedTheirGate, targetStateOf } from "../drain/apps/target-gates.ts";
import { neverAllows } from "../drain/budget-queue.ts";
import { stoppingBlocker } from "../drain/evict.ts";
import { localVolumesOf } from "../drain/local-data.ts";
import type { Progress } from "../drain/record.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { type BudgetFault, type BudgetView, type NodeView, nameOf, type PodView } from "../model/cluster.ts";
import { countOf, listOf } from "../model/text.ts";
import { budgetsOf } from "../scheduling/selectors.ts";
import type { Cause, DiagnosisInput } from "./input.ts";
import type { Explanation } from "./pending.ts";
import { kubectlOn, whyNoRoom, whyPending } from "./pending.ts";

/** A blocker, as the controller has recorded it or as the planner foresees it. */
export type Told = Progress["blockers"][number];

/** The Deployment rather than its ReplicaSet, since that is what people know and edit. */
export function ownerName(pod: PodView, { ask }: DiagnosisInput): string | undefined {
  const owner = ownerOf(pod);
  const workload = owner?.kind === "ReplicaSet" ? ask("workload", pod.namespace, owner) : undefined;
  const top = (typeof workload === "object" && workload.owner) || owner;
  return top && `${top.kind} ${pod.namespace}/${top.name}`;
}

function unreadyState({ stopping, finalizers, waitingReason, phase, ready }: PodView): string {
  if (stopping) return `cannot be replaced while it has the finalizer ${listOf(finalizers)}`;
  if (ready) return "is Ready, but not yet available";
  if (waitingReason) return `is in ${waitingReason}`;
  return phase === "pending" ? "is still starting" : "is running but not Ready";
}

export function whyUnready(pod: PodView, input: DiagnosisInput): Explanation {
  if (pod.unschedulable) return whyPending(pod, input);
  const verb = pod.waitingReason === "CrashLoopBackOff" ? "logs --previous" : "describe pod";
  return {
    chain: [`pod ${nameOf(pod)} ${gateText(pod) ?? unreadyState(pod)}`],
    evidence: pod.unmetGate?.message ?? pod.waitingMessage,
    next: targetStateOf(pod) === "unchecked" ? FIND_CONTROLLER : kubectlOn(pod, verb),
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

function podsUnder({ namespace, selector }: BudgetView, { ask }: DiagnosisInput): readonly PodView[] {
  const selected = selector && ask("pods", { on: "labels", namespace, selector });
  return typeof selected === "object" ? selected : [];
}

/** Kubernetes names the kind of controller that has no scale, or else the pod whose controller it cannot find. */
function whyFaulty(fault: BudgetFault, budget: BudgetView, input: DiagnosisInput): Explanation {
  const next = kubectlOn(budget, fault.kind === "unobserved" ? "describe pdb" : "edit pdb");
  if (fault.kind !== "sync-failed") return { chain: [], next };
  const { message } = fault;
  const pod = podsUnder(budget, input).find(
    ({ name, owner }) => owner && (message.startsWith(owner.kind.toLowerCase()) || message.includes(`"${name}"`)),
  );
  if (pod?.owner === undefined) return { chain: [], next };
  const root = `the PDB selects pod ${nameOf(pod)}, for whose ${pod.owner.kind} Kubernetes finds no number of replicas`;
  return { chain: [root], next, rootPod: nameOf(pod) };
}

function whyShort(pod: PodView, budget: BudgetView, input: DiagnosisInput): Explanation {
  const { healthyPods, neededPods, expectedPods, fault } = budget;
  if (fault) return whyFaulty(fault, budget, input);
  const edit = kubectlOn(budget, "edit pdb");
  if (neverAllows(budget))
    return {
      chain: [
        `the PDB must keep ${neededPods} of ${countOf(expectedPods, "pod")} healthy, so none can ever be evicted`,
      ],
      next: edit,
    };
  const covered = podsUnder(budget, input);
  const unready = covered.filter(({ ready, stopping, phase }) => !ready && !stopping && phase !== "finished");
  const culprit =
    unready.find(({ unschedulable }) => unschedulable) ??
    unready.find(({ waitingReason }) => waitingReason) ??
    covered.find(blocksItsSuccessor) ??
    unready[0];
  const count = `the PDB must keep ${neededPods} of ${countOf(expectedPods, "pod")} healthy, and has ${healthyPods}`;
  const deeper = culprit ? whyUnready(culprit, input) : whyAppIsShort(pod, input);
  return following(count, deeper ?? { chain: [], next: kubectlOn(budget, "describe pdb") });
}

/** Why the pod's app lacks other pods. */
function whyAppIsShort(pod: PodView, input: DiagnosisInput): Explanation | undefined {
  const app = appOf(pod, input.ask);
  if (typeof app !== "object") return undefined;
  const down = app.pods.filter((each) => !each.ready && !each.stopping && each.uid !== pod.uid);
  const awaited = down.find((each) => isFailing(each, false)) ?? down[0];
  if (awaited) return whyUnready(awaited, input);
  const evidence = app.deployment?.creationFailure;
  if (evidence) {
    const next = kubectlOn(app, `describe ${app.kind.toLowerCase()}`);
    return { chain: [`Kubernetes refuses to create the pods of ${appText(app)}`], evidence, next };
  }
  const [ungated] = podsThatMissedTheirGate(app.pods);
  if (ungated === undefined) return undefined;
  const root = `pod ${nameOf(ungated)} was created without the readiness gate of its app's older pods, so it may be Ready and get no requests`;
  return { chain: [root], next: FIND_CONTROLLER, rootPod: nameOf(ungated) };
}

function describeClaim(claim: string): string {
  const [namespace = "", name = ""] = claim.split("/");
  return kubectlOn({ namespace, name }, "describe pvc");
}

function whyDataStays(
  { text }: Told,
  pod: PodView | undefined,
  node: NodeView,
  input: DiagnosisInput,
): Explanation | undefined {
  const volumes = localVolumesOf(node, input.pods.get(node.name) ?? [], input.ask);
  const { claim } =
    (typeof volumes === "object" &&
      volumes.find((data) => text.includes(`${data.text} `) || text.includes(`${data.text},`))) ||
    {};
  if (claim) return { chain: [text, "only this node can reach that volume"], next: describeClaim(claim) };
  return pod && text.includes("hostPath") ? { chain: [text], next: kubectlOn(pod, "describe pod") } : undefined;
}

/** Follows a blocker of the drain's planner to its root. Undefined where there is no more to say than its text. */
export function explain(
  told: Told,
  pod: PodView | undefined,
  node: NodeView,
  input: DiagnosisInput,
): Omit<Cause, "cause"> | undefined {
  const { kind, text } = told;
  const data = kind === "local-data" ? whyDataStays(told, pod, node, input) : undefined;
  if (data || pod === undefined) return data;
  if (pod.unschedulable) {
    const deeper = whyPending(pod, input);
    return { ...deeper, chain: deeper.chain.with(0, text) };
  }
  const budgets = budgetsOf(pod, input.budgets);
  const [budget] = budgets;
  switch (kind) {
    case "ownerless":
      return { chain: [text], next: kubectlOn(pod, "delete pod") };
    case "held-job": {
      const key = doNotEvictOf(pod, input.nowMs)?.annotationKey;
      return {
        chain: [text],
        next: `${kubectlOn(pod, "annotate pod")} ${key ? `${key}-` : `--overwrite ${SAFE_TO_EVICT}=true`}`,
      };
    }
    case "overlapping-budgets": {
      const next = `kubectl -n ${pod.namespace} get pdb ${budgets.map(({ name }) => name).join(" ")} -o yaml`;
      return { budget: budgets.map(nameOf).join(", "), chain: [text], next };
    }
    case "budget":
      return budget && { budget: nameOf(budget), ...following(text, whyShort(pod, budget, input)) };
    case "unhealthy-pod": {
      if (budget === undefined) return undefined;
      const next = `${kubectlOn(budget, "patch pdb")} --type merge -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'`;
      const symptom = `pod ${nameOf(pod)} is not Ready, but PDB ${budget.name} blocks its eviction`;
      return { budget: nameOf(budget), ...following(symptom, whyUnready(pod, input)), next };
    }
    case "room":
      return { chain: [text, ...whyNoRoom(pod, node, input)], next: kubectlOn(pod, "describe pod") };
    case "max-unavailable":
    case "last-replica":
    case "surge":
    case "local-data":
    case "last-endpoint": {
      const deeper = whyAppIsShort(pod, input);
      return deeper && following(text, deeper);
    }
    default:
      return undefined;
  }
}

export function stoppingCause(pod: PodView, node: NodeView, input: DiagnosisInput): Cause {
  const { kind, text } = stoppingBlocker(pod, node, input.nowMs);
  const about = { cause: kind, pod: nameOf(pod), owner: ownerName(pod, input) };
  if (kind === "dead-kubelet") {
    const outlook =
      "its kubelet does not answer; lastcall releases the node a minute after the pod's grace period ends";
    return { ...about, chain: [text, outlook], next: `kubectl describe node ${node.name}` };
  }
  return { ...about, chain: [text], next: kubectlOn(pod, kind === "stopping" ? "logs" : "describe pod") };
}

/** It holds nothing, but whoever asks about its node should know that it will be cut off. */
export function skippedCause(pod: PodView, input: DiagnosisInput): Cause {
  const chain = [`pod ${nameOf(pod)} is annotated ${DRAIN_ANNOTATION}: skip, and stays until its node is gone`];
  const next = `${kubectlOn(pod, "annotate pod")} ${DRAIN_ANNOTATION}-`;
  return { cause: "skipped", chain, next, pod: nameOf(pod), owner: ownerName(pod, input) };
}
