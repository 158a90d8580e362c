import type { Blocker } from "../../core/blockers.ts";
import type { PodView } from "../../core/cluster.ts";
import type { EvictionAttempt } from "../../core/drain/view.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/time.ts";
import { type Context, scoped } from "../context.ts";
import { Mirror } from "../mirror.ts";

/** Thousands of nodes can be queued. Only those that drain get a watch. */
const QUEUED_LIST_EVERY_MS = 5 * MINUTE_MS;

/** A bare pod that something recreates is known by its name. */
function lineageOf(pod: PodView): string {
  return pod.owner?.uid ?? `${pod.namespace}/${pod.name}`;
}

/** The pods on one leaving node, and what we have done to them. */
export class NodePods {
  readonly nodeUid: string;
  readonly mirror: Mirror<PodView>;
  readonly attempts = new Map<string, EvictionAttempt>();
  readonly returns = new Map<string, number>();
  readonly surgeFailures = new Map<string, string>();
  readonly lastReplicaSinceMs = new Map<string, number>();
  readonly stop: () => void;
  readonly #evictedLineages = new Map<string, { atMs: number; returns: number }>();

  constructor(node: { name: string; uid: string }, parent: Context, wake: () => void) {
    const { context, stop } = scoped(parent);
    this.nodeUid = node.uid;
    this.stop = stop;
    this.mirror = new Mirror(context.cluster.pods({ on: "node", nodeName: node.name }), context, {
      freshness: "cached",
      listEveryMs: QUEUED_LIST_EVERY_MS,
      onChange: (before, after) => {
        if (after && !before) this.#noteArrival(after);
        if (before && !after) {
          this.attempts.delete(before.uid);
          this.returns.delete(before.uid);
        }
        wake();
      },
    });
  }

  list(): PodView[] | undefined {
    return this.mirror.items && [...this.mirror.items.values()];
  }

  /** Called before the request, because the watch can bring the pod's successor ahead of the reply. */
  noteEviction(pod: PodView, nowMs: number): void {
    const previous = this.#evictedLineages.get(lineageOf(pod));
    const returns = Math.max(previous?.returns ?? 0, this.returns.get(pod.uid) ?? 0);
    this.#evictedLineages.set(lineageOf(pod), { atMs: previous?.atMs ?? nowMs, returns });
  }

  noteBlockers(blockers: readonly Blocker[], nowMs: number): void {
    for (const { kind, pod = "" } of blockers) {
      if (kind === "last-replica" && !this.lastReplicaSinceMs.has(pod)) this.lastReplicaSinceMs.set(pod, nowMs);
    }
  }

  #noteArrival(pod: PodView): void {
    const evicted = this.#evictedLineages.get(lineageOf(pod));
    // Creation times are cut to whole seconds.
    if (evicted && pod.createdAtMs > evicted.atMs - SECOND_MS) this.returns.set(pod.uid, evicted.returns + 1);
  }
}
