import type { LazyCache } from "../../cache/lazy-cache.ts";
import type { Nodes } from "../../cache/nodes.ts";
import type { Context } from "../context.ts";
import type { Traffic } from "../drain/traffic.ts";
import type { HistoryRecorder } from "../history/recorder.ts";
import type { Inventory } from "../hooks/inventory.ts";
import type { OpenHooks } from "../hooks/open-hooks.ts";
import type { LeaseState } from "./lease-state.ts";
import type { OwnPod } from "./own-pod.ts";
import type { Removal } from "./removal.ts";

/** What the leader's loops know, and share. */
export interface LeaderDeps extends Context {
  nodes: Nodes;
  inventory: Inventory;
  hooks: OpenHooks;
  ownPod: OwnPod;
  cache: LazyCache;
  traffic: Traffic;
  lease: LeaseState;
  removal: Removal;
  history: HistoryRecorder;
}

/** When to run a loop that looks at every node, which it does less often as they grow many. */
export function soonAtMs({ clock, nodes }: Pick<LeaderDeps, "clock" | "nodes">, msPerNode = 0.2): number {
  return clock.now() + Math.floor((nodes.informer.items?.size ?? 0) * msPerNode);
}
