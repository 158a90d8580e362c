import { withAnswers } from "../../cache/sources.ts";
import { diagnose, type Entry } from "../../core/diagnosis/diagnose.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import { troubleKeyOf } from "../../core/wait/troubles.ts";
import { isOnItsWayOut, type WaitFacts } from "../../core/wait/under-way.ts";
import { examine, MOST_NODES_EXAMINED } from "../session/examine.ts";
import { throwUnlessDenied } from "../session/retry.ts";
import type { Session } from "../session/session.ts";

/** Follows each entry to its root, as `why` does. The wait is over by then, so a read that fails only costs the detail. */
export async function inDetail(entries: readonly Entry[], facts: WaitFacts, session: Session): Promise<Entry[]> {
  const named = new Set(entries.map(({ node }) => node));
  const leaving = nodesOf(facts.groups.flatMap(({ members }) => members.filter(isOnItsWayOut)));
  const examined = leaving.filter(({ name }) => named.has(name)).slice(0, MOST_NODES_EXAMINED);
  if (examined.length === 0) return [...entries];
  try {
    const input = { ...facts, ...(await examine(examined, session)) };
    const detailed = await withAnswers(session.cluster, ({ ask }) => diagnose({ ...input, ask }), throwUnlessDenied);
    const byKey = Map.groupBy(detailed, troubleKeyOf);
    return [...Map.groupBy(entries, troubleKeyOf)].flatMap(([key, alike]) => byKey.get(key) ?? alike);
  } catch {
    return [...entries];
  }
}
