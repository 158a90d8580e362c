import type { NodeView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask } from "../model/queries.ts";
import { revisionsOn } from "../verdict/evidence.ts";
import { isSettled, unrecordedMoves } from "./apps/moves.ts";
import { ownerKeyOf } from "./displacement.ts";
import { claimsOf, givesUpItsData } from "./local-data.ts";
import type { DrainPlan } from "./plan.ts";
import type { DepartureRecord } from "./record.ts";
import { recordOf } from "./record.ts";
import { goesWithItsNode, isToBeDrained, workloadOf } from "./verdict.ts";
import type { DepartureView } from "./view.ts";

type Planned = Pick<DrainPlan, "phase"> & Pick<DepartureRecord, "softTaint" | "daemonEviction"> & { ask: Ask };

/** What the Node's record should say once the node is in `phase`. */
export function wantedRecord(
  view: DepartureView,
  node: NodeView,
  { phase, ask, softTaint, daemonEviction }: Planned,
  policy: Policy,
  nowMs: number,
): Omit<DepartureRecord, "marks"> {
  const stored = recordOf(node);
  const { instanceId, cause, interruption, admission } = view;
  const isHeld = typeof admission === "object" && admission.blocker.kind === "failed-join";
  const hasBegun = phase === "traffic" || stored?.drainStartedAt !== undefined;
  const workload = stored?.fencedAt === undefined ? [] : (workloadOf(view, nowMs) ?? []);
  const moves = unrecordedMoves({ ...view, node, workload }, hasBegun, ask).filter(
    (moved) => typeof moved === "object",
  );
  const unsettled = stored?.moves?.filter((moved) => !(view.pods && hasBegun && isSettled(moved, workload, ask)));
  const expendable = (hasBegun ? workload : []).filter(givesUpItsData).flatMap(claimsOf);
  return {
    v: 1,
    instanceId,
    cause,
    hookOpenedAt: view.hookOpenedAtMs,
    interruption: interruption && { kind: interruption.kind, at: interruption.atMs },
    fencedAt: stored?.fencedAt ?? (phase === "scheduled" ? undefined : nowMs),
    drainStartedAt: stored?.drainStartedAt ?? (phase === "traffic" ? nowMs : undefined),
    softTaint,
    daemonEviction: daemonEviction ?? stored?.daemonEviction,
    displaces: stored?.displaces ?? (phase === "traffic" ? displacedOwners(view, node) : undefined),
    revisions:
      stored?.revisions ??
      (phase === "traffic" && !stored?.displaces ? revisionsOn(view.pods ?? [], policy, nowMs) : undefined),
    moves: united(unsettled, moves, ({ owner }) => owner.uid),
    expendableClaims: united(stored?.expendableClaims, expendable, (claim) => claim),
    connectionsEndAt: view.connectionsEndAtMs || undefined,
    deregistered: view.deregistered,
    heldForRoom: stored?.heldForRoom ?? (isHeld || undefined),
    tally: view.tally,
    progress: view.progress,
  };
}

function united<Item>(stored: Item[] | undefined, added: Item[], keyOf: (item: Item) => string): Item[] | undefined {
  if (added.length === 0) return stored;
  return [...new Map([...(stored ?? []), ...added].map((item) => [keyOf(item), item])).values()];
}

function displacedOwners({ pods = [] }: DepartureView, node: NodeView): string[] {
  const displaced = pods.filter((pod) => isToBeDrained(pod) && !goesWithItsNode(pod, node));
  return [...new Set(displaced.flatMap((pod) => ownerKeyOf(pod) ?? []))];
}
