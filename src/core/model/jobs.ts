import type { Selector } from "./scheduling.ts";

/** What tells whether a pod is work to be finished, and whether it is at work. */
export interface PodRun {
  /** It is not restarted when it succeeds, so it is no replica of a service. */
  runsToCompletion: boolean;
  /** When its kubelet took it on. */
  startedAtMs?: number | undefined;
  /** An init container counts, but a native sidecar does not, since it only serves the others. */
  hasRunningContainer?: boolean;
  hasFailed?: boolean;
  /** Of the container that has restarted most. */
  restarts?: number | undefined;
  /** That container's latest run to have ended. */
  lastRun?: { endedAtMs: number; lastedMs: number } | undefined;
  /** Only of a pod that runs to completion. */
  exitedContainers?: readonly string[] | undefined;
  /** In an Indexed Job, the counted failures of this index's earlier pods. */
  indexFailures?: number | undefined;
  emptyDirNames?: readonly string[] | undefined;
}

export type FailureAction = "Ignore" | "Count" | "FailIndex" | "FailJob";

/** One rule of a Job's `podFailurePolicy`. */
export interface FailureRule {
  action: FailureAction;
  onDisruption: boolean;
  onExitCodes?: { containerName: string | undefined; operator: string; values: readonly number[] } | undefined;
}

export interface JobView {
  selector: Selector;
  parallelism: number;
  backoffLimit: number;
  backoffLimitPerIndex: number | undefined;
  failureRules: readonly FailureRule[];
  /** `status.failed`, which leaves out those of `uncountedFailedUids`. */
  failedPods: number;
  uncountedFailedUids: readonly string[];
  /** False once it is suspended or deleted, or its outcome is settled. No eviction can fail it then. */
  isActive: boolean;
}
