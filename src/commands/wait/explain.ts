import { podsOn } from "../../cache/pods-on.ts";
import { withAnswers } from "../../cache/sources.ts";
import { diagnose, type Entry } from "../../core/diagnosis/diagnose.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import { troubleKeyOf } from "../../core/wait/troubles.ts";
import { isOnItsWayOut, type WaitFacts } from "../../core/wait/under-way.ts";
import { throwUnlessDenied } from "../session/retry.ts";
import type { Session } from "../session/session.ts";

const MOST_NODES_EXAMINED = 50;

/** Follows each entry to its root, as `why` does. The wait is over by then, so a read that fails only costs the detail. */
export async function inDetail(entries: readonly Entry[], facts: WaitFacts, { cluster }: Session): Promise<Entry[]> {
  const named = new Set(entries.map(({ node }) => node));
  const leaving = nodesOf(facts.groups.flatMap(({ members }) => members.filter(isOnItsWayOut)));
  const examined = leaving.filter(({ name }) => named.has(name)).slice(0, MOST_NODES_EXAMINED);
  if (examined.length === 0) return [...entries];
  try {
    const [pods, pending, budgets] = await Promise.all([
      podsOn(examined, cluster),
      cluster.pods({ on: "no-node" }).list("cached"),
      cluster.budgets.list("cached"),
    ]);
    const input = { ...facts, pods, pendingPods: pending.items, budgets: budgets.items };
    const detailed = await withAnswers(cluster, ({ ask }) => diagnose({ ...input, ask }), throwUnlessDenied);
    const byKey = Map.groupBy(detailed, troubleKeyOf);
    return [...Map.groupBy(entries, troubleKeyOf)].flatMap(([key, alike]) => byKey.get(key) ?? alike);
  } catch {
    return [...entries];
  }
}
