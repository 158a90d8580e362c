import { SURGE_ANNOTATION, surgeAnnotationOf } from "../drain/annotations.ts";
import { appOf } from "../drain/apps/app.ts";
import { copyRefusalOf } from "../drain/apps/copies.ts";
import type { Outlook } from "../drain/outlook.ts";
import type { Preview, PreviewFacts } from "../drain/preview.ts";
import { ownerOf } from "../drain/surge-record.ts";
import { goesWithItsNode, isToBeDrained } from "../drain/verdict.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import { DEFAULT_POLICY, type Policy } from "../model/policy.ts";
import { listOf } from "../model/text.ts";
import { formatDuration } from "../model/time.ts";
import { volumePlacementsOf } from "../scheduling/fits.ts";
import { comingFor, shapeLike } from "../scheduling/forecast.ts";
import { blocker, type Finding, warning } from "./findings.ts";
import { type ObstacleFacts, OWNERLESS_FIX, subjectOf, waitFinding } from "./preflight-obstacles.ts";

/** A node that a group has yet to launch, once for each zone that it could land in. */
export type TemplateNode = readonly NodeView[];

export interface LeavingNode extends Pick<PreviewFacts, "node" | "pods" | "isBestEffort"> {
  /** The cap on the hook of its group. */
  hookCapMs: number;
}

export interface PodFacts extends ObstacleFacts {
  /** With all the rollout's nodes leaving, and its template nodes on their way. */
  outlook: Outlook;
  templateNodes: readonly TemplateNode[];
}

export function templateNodeLike(model: NodeView, zones: readonly string[]): TemplateNode {
  return zones.map((zone) => shapeLike(model, `+${model.name} ${zone}`, zone));
}

type Check = (pod: PodView, preview: Preview, facts: PodFacts) => Finding | undefined;

const PLAN_FOR_GAP = "add a replica, or plan for the gap";

/** What would get the pod a copy, where one could work and the controller or the pod declines it. */
function wayToACopy(pod: PodView, mode: Policy["surge"]): string {
  if (mode === "off") return "add a replica, or run the controller with --surge auto";
  return surgeAnnotationOf(pod) === "false"
    ? `add a replica, or remove the annotation ${SURGE_ANNOTATION}: "false"`
    : `add a replica, or annotate its pods ${SURGE_ANNOTATION}: "true"`;
}

const singleReplica: Check = (pod, { surged, waits }, { ask, policy, budgetsOf, nowMs }) => {
  const app =
    pod.ready && !surged.includes(pod) && !waits.some((wait) => wait.pod?.uid === pod.uid)
      ? appOf(pod, ask)
      : undefined;
  if (typeof app !== "object" || app.replicas !== 1) return undefined;
  const facts = { budgets: budgetsOf(pod), policy, ask, nowMs };
  const text = `${subjectOf(pod)} has a single replica, which will be down while it moves`;
  if (copyRefusalOf(pod, app, facts) === undefined) return warning("single-replica", text, PLAN_FOR_GAP);
  const asking = { ...pod, annotations: { [SURGE_ANNOTATION]: "true" } };
  const ifAsked = copyRefusalOf(asking, app, { ...facts, policy: DEFAULT_POLICY });
  return typeof ifAsked === "object"
    ? warning("single-replica", `${text}; it gets no surge replacement because ${ifAsked.reason}`, PLAN_FOR_GAP)
    : warning("single-replica", text, wayToACopy(pod, policy.surge));
};

const ownerless: Check = (pod, _, { policy }) => {
  if (ownerOf(pod) !== undefined || policy.ownerless === "hold") return undefined;
  return warning("ownerless", `${subjectOf(pod)} has no owner, so nothing will bring it back`, OWNERLESS_FIX);
};

function longGrace(pod: PodView, hookCapMs: number): Finding | undefined {
  if (pod.graceMs <= hookCapMs) return undefined;
  const text = `${subjectOf(pod)} has a grace period of ${formatDuration(pod.graceMs)}, but the hook can last only ${formatDuration(hookCapMs)}`;
  return blocker("long-grace", text, "raise the hook's heartbeat timeout; AWS allows 100 times that, up to 48 hours");
}

const somewhereToGo: Check = (pod, { placeOf, waits }, { ask, outlook, templateNodes }) => {
  if (waits.some((wait) => wait.pod?.uid === pod.uid && wait.blocker.kind === "local-data")) return undefined;
  const place = placeOf(pod);
  if (place !== "none" && place !== "autoscaler" && place !== "coming") return undefined;
  const tie =
    volumePlacementsOf(pod, ask).length > 0 ? "its volume" : "its node selector, affinity, spread, tolerations or size";
  if (place !== "coming") {
    const text = `${subjectOf(pod)} fits no node that stays or will be launched, because of ${tie}`;
    const fix = "add a node that it fits, or loosen what ties it";
    return place === "none"
      ? blocker("nowhere-to-go", text, fix)
      : warning("nowhere-to-go", `${text}, so it depends on an autoscaler`, fix);
  }
  const coming = outlook.forecast ? comingFor(pod, outlook.forecast, ask) : [];
  const shapes = coming === "pending" ? [] : coming.map(({ shape }) => shape);
  const takes = (node: NodeView): boolean => shapes.includes(node);
  const zones = [...new Set(templateNodes.flat().flatMap((node) => (takes(node) ? [node.zone] : [])))];
  if (zones.length === 0 || templateNodes.some((each) => each.length > 0 && each.every(takes))) return undefined;
  const text = `${subjectOf(pod)} is tied to ${zones.join(" or ")} by ${tie}, where no other node has room, and AWS may launch elsewhere`;
  return warning("one-zone", text, `add a node in ${zones[0]} first, or use one ASG per zone`);
};

const CHECKS: readonly Check[] = [singleReplica, ownerless, somewhereToGo];

/** One finding for all, since an operator may have such a helper on every node. */
function pinnedFindings(leaving: readonly LeavingNode[]): Finding[] {
  const pinned = leaving.flatMap(({ node, pods }) =>
    pods.filter((pod) => isToBeDrained(pod) && goesWithItsNode(pod, node)),
  );
  if (pinned.length === 0) return [];
  const text = `these pods are pinned to their nodes by name, and go with them: ${listOf(pinned.map(nameOf))}`;
  return [warning("nowhere-to-go", text, "if no operator makes such a pod for each node, unpin it")];
}

function toMove(pods: readonly PodView[]): PodView[] {
  return pods.filter((pod) => isToBeDrained(pod) && !pod.stopping);
}

export function nodeFindings({ node, pods }: LeavingNode, preview: Preview, facts: PodFacts): Finding[] {
  return [
    ...preview.waits.flatMap((wait) => waitFinding(wait, facts) ?? []),
    ...toMove(pods).flatMap((pod) =>
      goesWithItsNode(pod, node) ? [] : CHECKS.flatMap((check) => check(pod, preview, facts) ?? []),
    ),
  ];
}

/** Those that take no read, and so are looked for in every pod. */
export function specFindings(leaving: readonly LeavingNode[]): Finding[] {
  const graces = leaving.flatMap(({ pods, hookCapMs }) =>
    toMove(pods).flatMap((pod) => longGrace(pod, hookCapMs) ?? []),
  );
  return [...graces, ...pinnedFindings(leaving)];
}
