import type { AttachmentView, BudgetView, NodeView, PodView, Selector } from "../cluster.ts";
import type { SurgeSurroundings } from "../drain/surge.ts";
import type { Activity } from "../fleet.ts";
import type { Policy } from "../policy.ts";
import type { GroupSurvey } from "../rollout/scene.ts";

/** Everything that `why` has read. */
export interface Casebook {
  nowMs: number;
  /** `lastSeenAtMs` is undefined if none has ever run. */
  controller: { running: boolean; lastSeenAtMs: number | undefined; namespace: string | undefined };
  groups: readonly GroupSurvey[];
  /** By group, newest first. */
  activities: ReadonlyMap<string, readonly Activity[]>;
  nodes: readonly NodeView[];
  /** By node name, for the leaving nodes that were looked into. */
  pods: ReadonlyMap<string, readonly PodView[]>;
  pendingPods: readonly PodView[];
  budgets: readonly BudgetView[];
  attachments: readonly AttachmentView[];
  policy: Pick<Policy, "ownerless" | "joinTimeoutMs">;
  read: Pick<SurgeSurroundings, "claim" | "workload"> & {
    volumePlacements(pod: PodView): readonly (readonly Selector[])[];
    podsMatching(namespace: string, selector: Selector): readonly PodView[];
  };
}

export interface Cause {
  /** Stable, for programs. */
  cause: string;
  /** From the symptom down to the root cause, which is last. */
  chain: string[];
  next: string;
  pod?: string | undefined;
  owner?: string | undefined;
  budget?: string | undefined;
}

export interface Diagnosis extends Cause {
  group?: string | undefined;
  instanceId?: string | undefined;
  node?: string | undefined;
  sinceMs?: number | undefined;
  /** When AWS, or lastcall's deadline ahead of it, stops waiting. */
  givesUpAtMs?: number | undefined;
}
