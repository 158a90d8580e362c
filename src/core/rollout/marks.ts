import { recordOf } from "../drain/record.ts";
import { isShieldedFor } from "../drain/shield.ts";
import type { NodeView } from "../model/cluster.ts";
import type { Taint } from "../model/scheduling.ts";
import { asUncordoned, hasOutdatedCordon, OUTDATED_CORDON_ANNOTATION } from "./outdated-cordon.ts";

/** cluster-autoscaler leaves taints with this prefix out of its model of a group's next node, so it still scales up. */
export const OUTDATED_TAINT_KEY = "status-taint.cluster-autoscaler.kubernetes.io/lastcall-outdated";

export interface RolloutMarks {
  /** `cordon` keeps pods off as `hard` does, but lets every DaemonSet on. */
  taint: "soft" | "hard" | "cordon" | undefined;
  scaleDownDisabled: boolean;
}

export const NO_MARKS: RolloutMarks = { taint: undefined, scaleDownDisabled: false };

export function isOutdatedTaint({ key }: Taint): boolean {
  return key === OUTDATED_TAINT_KEY;
}

export function hasRolloutMarks(node: NodeView): boolean {
  const { taints, annotations } = node;
  return taints.some(isOutdatedTaint) || isShieldedFor(node, "rollout") || OUTDATED_CORDON_ANNOTATION in annotations;
}

/** For whoever asks where pods could go if the outdated taint were softened, since its cordon goes with it. */
export function withoutOutdatedCordon(node: NodeView): NodeView {
  return hasOutdatedCordon(node) && recordOf(node)?.fencedAt === undefined ? asUncordoned(node) : node;
}

export function rolloutMarksOn(node: NodeView): RolloutMarks {
  const { effect } = node.taints.find(isOutdatedTaint) ?? {};
  const taint = effect === undefined ? undefined : effect === "NoSchedule" ? "hard" : "soft";
  return { taint: hasOutdatedCordon(node) ? "cordon" : taint, scaleDownDisabled: isShieldedFor(node, "rollout") };
}
