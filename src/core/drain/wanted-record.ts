import { revisionsOn } from "../brake/evidence.ts";
import type { NodeView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import { baselinesToStore } from "./apps/baseline.ts";
import { ownerKeyOf } from "./displacement.ts";
import type { DrainPlan } from "./plan.ts";
import type { DepartureRecord } from "./record.ts";
import { recordOf } from "./record.ts";
import { isToBeDrained } from "./verdict.ts";
import type { DepartureView } from "./view.ts";

type Planned = Pick<DrainPlan, "phase" | "baselines"> & Pick<DepartureRecord, "softTaint" | "daemonEviction">;

/** What the Node's record should say once the node is in `phase`. */
export function wantedRecord(
  view: DepartureView,
  node: NodeView,
  { phase, baselines, softTaint, daemonEviction }: Planned,
  policy: Policy,
  nowMs: number,
): Omit<DepartureRecord, "marks"> {
  const stored = recordOf(node);
  const { instanceId, cause, interruption, admission } = view;
  const isHeld = typeof admission === "object" && admission.blocker.kind === "failed-join";
  const telling = baselinesToStore(baselines, view.progress);
  return {
    v: 1,
    apps: telling.length > 0 ? { ...stored?.apps, ...Object.fromEntries(telling) } : stored?.apps,
    instanceId,
    cause,
    hookOpenedAt: view.hookOpenedAtMs,
    interruption: interruption && { kind: interruption.kind, at: interruption.atMs },
    fencedAt: stored?.fencedAt ?? (phase === "scheduled" ? undefined : nowMs),
    drainStartedAt: stored?.drainStartedAt ?? (phase === "traffic" ? nowMs : undefined),
    softTaint,
    daemonEviction: daemonEviction ?? stored?.daemonEviction,
    displaces: stored?.displaces ?? (phase === "traffic" ? displacedOwners(view) : undefined),
    revisions:
      stored?.revisions ??
      (phase === "traffic" && !stored?.displaces ? revisionsOn(view.pods ?? [], policy, nowMs) : undefined),
    connectionsEndAt: view.connectionsEndAtMs || undefined,
    deregistered: view.deregistered,
    heldForRoom: stored?.heldForRoom ?? (isHeld || undefined),
    tally: view.tally,
    progress: view.progress,
  };
}

function displacedOwners({ pods = [] }: DepartureView): string[] {
  return [...new Set(pods.filter(isToBeDrained).flatMap((pod) => ownerKeyOf(pod) ?? []))];
}
