import type { GrowthAction, GrowthPlan } from "../../core/growth/planner.ts";
import { countOf, listOf } from "../../core/model/text.ts";
import type { ProgressState } from "../render/progress.ts";

export function progressOf({ progress, outcome, memory }: GrowthPlan): ProgressState {
  const sum = (key: "ready" | "target" | "joining"): number => progress.reduce((total, pool) => total + pool[key], 0);
  return {
    stage: memory.hasArrived ? "watching" : "growing",
    remaining: `${sum("ready")} of ${sum("target")} Ready, ${sum("joining")} joining`,
    waitingFor: outcome.kind === "working" ? outcome.waitingFor : undefined,
  };
}

export function actionText(action: GrowthAction): string {
  if (action.kind === "remove")
    return `${action.poolName}: replacing ${countOf(action.machineIds.length, "failed machine")}, ${listOf(action.machineIds)}`;
  return `${action.poolName}: ${action.kind === "resize" ? "raised" : "restored"} to ${action.size}`;
}
