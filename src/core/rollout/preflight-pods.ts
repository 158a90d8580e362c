import { type BudgetView, type NodeView, nameOf, type PodView, type Selector } from "../cluster.ts";
import { neverAllows } from "../drain/budget-line.ts";
import { holdAnnotationOf } from "../drain/pod-rules.ts";
import { type SurgeSurroundings, surgeChoice } from "../drain/surge.ts";
import { blocker, type Finding, warning } from "../findings.ts";
import type { Policy } from "../policy.ts";
import { budgetsOf, mayRunOn, placementAllows } from "../selectors.ts";
import { formatDuration } from "../time.ts";
import { isOutdatedTaint } from "./marks.ts";
import { fits } from "./sizing.ts";

/** A node that a group has yet to launch, once for each zone that it could land in. */
export type Prospect = readonly NodeView[];

export interface PodFacts {
  /** The workload on the nodes that are to leave. */
  pods: readonly PodView[];
  budgets: readonly BudgetView[];
  around: SurgeSurroundings;
  volumePlacements(pod: PodView): readonly (readonly Selector[])[];
  /** The cap on the hook of the pod's group. */
  hookCapMs(pod: PodView): number;
  stayingNodes: readonly NodeView[];
  prospects: readonly Prospect[];
  policy: Pick<Policy, "surge" | "ownerless">;
}

const ZONE_LABELS = [
  "topology.kubernetes.io/zone",
  "failure-domain.beta.kubernetes.io/zone",
  "topology.ebs.csi.aws.com/zone",
];

export function prospectLike(model: NodeView, zones: readonly string[]): Prospect {
  return zones.map((zone) => {
    const labels = {
      ...model.labels,
      ...Object.fromEntries(ZONE_LABELS.map((key) => [key, zone])),
      "kubernetes.io/hostname": "",
    };
    const taints = model.taints.filter(({ key }) => !/^(lastcall|node\.kubernetes\.io)\//.test(key));
    return { ...model, name: "", zone, labels, taints };
  });
}

/** Replicas of one workload are named as one, so that each finding is said once. */
function subjectOf(pod: PodView): string {
  const { owner, namespace } = pod;
  return owner?.kind === "ReplicaSet" ? `ReplicaSet ${namespace}/${owner.name}` : `pod ${nameOf(pod)}`;
}

type Check = (pod: PodView, facts: PodFacts) => Finding | undefined;

const budgets: Check = (pod, facts) => {
  const [budget, ...others] = budgetsOf(pod, facts.budgets);
  if (budget === undefined) return undefined;
  if (others.length > 0) {
    const names = [budget, ...others].map(({ name }) => name).join(" and ");
    return blocker(
      "overlapping-budgets",
      `budgets ${names} both select ${subjectOf(pod)}, which Kubernetes then cannot evict`,
      "narrow their selectors so that only one applies",
    );
  }
  if (!neverAllows(budget) || surgeChoice(pod, [budget], facts.policy.surge, facts.around) === "go") return undefined;
  const fix = `add a replica or loosen the budget: kubectl -n ${budget.namespace} edit pdb ${budget.name}`;
  return blocker("budget", `budget ${nameOf(budget)} allows no eviction even with every pod healthy`, fix);
};

const singleReplica: Check = (pod, { around, policy, budgets: all }) => {
  const workload =
    pod.owner && ["ReplicaSet", "StatefulSet"].includes(pod.owner.kind)
      ? around.workload(pod.namespace, pod.owner)
      : undefined;
  if (typeof workload !== "object" || workload.replicas !== 1) return undefined;
  const choice = surgeChoice(pod, budgetsOf(pod, all), policy.surge, around);
  if (choice === "go") return undefined;
  const text = `${subjectOf(pod)} has a single replica, which will be down while it moves`;
  if (typeof choice === "object")
    return warning("single-replica", `${text}; it gets no copy first because ${choice.refusal}`, "plan for the gap");
  const fix =
    pod.owner?.kind === "ReplicaSet"
      ? 'add a replica, or annotate its pods lastcall/surge: "true"'
      : "add a replica, or plan for the gap";
  return warning("single-replica", text, fix);
};

const ownerless: Check = (pod, { policy }) => {
  if (pod.owner !== undefined) return undefined;
  const fix = "run it from a Deployment or a Job, or delete it yourself";
  return policy.ownerless === "hold"
    ? blocker("ownerless", `${subjectOf(pod)} has no owner, and the controller runs with --ownerless hold`, fix)
    : warning("ownerless", `${subjectOf(pod)} has no owner, so nothing will bring it back`, fix);
};

const heldJob: Check = (pod) => {
  const annotation = holdAnnotationOf(pod);
  if (annotation === undefined) return undefined;
  return warning(
    "held-job",
    `${subjectOf(pod)} is marked ${annotation}, and holds its node for up to --hold-timeout`,
    "let it finish first, or remove the annotation",
  );
};

const longGrace: Check = (pod, { hookCapMs }) => {
  if (pod.graceMs <= hookCapMs(pod)) return undefined;
  const text = `${subjectOf(pod)} has a grace period of ${formatDuration(pod.graceMs)}, but the hook can last only ${formatDuration(hookCapMs(pod))}`;
  return blocker("long-grace", text, "raise the hook's heartbeat timeout; AWS allows 100 times that, up to 48 hours");
};

const somewhereToGo: Check = (pod, { volumePlacements, stayingNodes, prospects }) => {
  const volumes = volumePlacements(pod).filter((placement) => placement.length > 0);
  const takes = (node: NodeView): boolean =>
    fits(pod, node.allocatable) &&
    mayRunOn(pod, node, isOutdatedTaint) &&
    volumes.every((placement) => placementAllows(placement, node));
  if (prospects.some((prospect) => prospect.length > 0 && prospect.every(takes)) || stayingNodes.some(takes))
    return undefined;
  const tie = volumes.length > 0 ? "its volume" : "its node selector, affinity, tolerations or size";
  const zones = [
    ...new Set(
      prospects
        .flat()
        .filter(takes)
        .map(({ zone }) => zone),
    ),
  ];
  if (zones.length === 0) {
    return blocker(
      "nowhere-to-go",
      `${subjectOf(pod)} fits no node that stays or will be launched, because of ${tie}`,
      "add a node that it fits, or loosen what ties it",
    );
  }
  const text = `${subjectOf(pod)} is tied to ${zones.join(" or ")} by ${tie}, where no other node stays, and AWS may launch elsewhere`;
  return warning("one-zone", text, `add a node in ${zones[0]} first, or use a group for each zone`);
};

const CHECKS: readonly Check[] = [budgets, singleReplica, ownerless, heldJob, longGrace, somewhereToGo];

export function podFindings(facts: PodFacts): Finding[] {
  // Replicas are alike in all that is checked here.
  const representatives = new Map(
    facts.pods.map((pod) => [`${subjectOf(pod)} ${facts.hookCapMs(pod)} ${pod.ready}`, pod]),
  );
  return [...representatives.values()].flatMap((pod) => CHECKS.flatMap((check) => check(pod, facts) ?? []));
}
