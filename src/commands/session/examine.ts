import { podsOn } from "../../cache/pods-on.ts";
import type { DiagnosisInput } from "../../core/diagnosis/input.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import type { Session } from "./session.ts";

/** The pods of this many leaving nodes are read; for the rest, the controller's record has to do. */
export const MOST_NODES_EXAMINED = 50;

/** What it takes to follow these nodes' blockers to their roots. */
export async function examine(
  nodes: readonly NodeView[],
  { cluster }: Session,
): Promise<Pick<DiagnosisInput, "pods" | "pendingPods" | "budgets">> {
  const nothing = { items: [] };
  const [pods, pending, budgets] = await Promise.all([
    podsOn(nodes, cluster),
    nodes.length > 0 ? cluster.pods({ on: "no-node" }).list("cached") : nothing,
    nodes.length > 0 ? cluster.budgets.list("cached") : nothing,
  ]);
  return { pods, pendingPods: pending.items, budgets: budgets.items };
}
