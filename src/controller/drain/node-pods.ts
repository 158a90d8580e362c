import { Informer } from "../../cache/informer.ts";
import { scoped } from "../../cache/loop.ts";
import type { Action, ActionResult } from "../../core/drain/actions.ts";
import { versionsOf } from "../../core/drain/budget-queue.ts";
import type { Hold } from "../../core/drain/hold.ts";
import { ownerOf } from "../../core/drain/surge-record.ts";
import type { DepartureView, EvictionAttempt } from "../../core/drain/view.ts";
import type { PodView } from "../../core/model/cluster.ts";
import { nameOf } from "../../core/model/cluster.ts";
import { failureOf, messageOf } from "../../core/model/errors.ts";
import { plainText } from "../../core/model/text.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import type { DrainDeps } from "./deps.ts";

/** Thousands of nodes can be queued. Only those that drain get a watch. */
const QUEUED_LIST_EVERY_MS = 5 * MINUTE_MS;

/** A bare pod that something recreates is known by its name. */
function lineageOf(pod: PodView): string {
  return ownerOf(pod)?.uid ?? nameOf(pod);
}

export type PodHistory = Pick<DepartureView, "attempts" | "returns" | "patchRefusals" | "heldSinceMs">;

/** The pods on one leaving node, and what we have done to them. */
export class NodePods {
  readonly nodeUid: string;
  readonly informer: Informer<PodView>;
  readonly stop: () => void;
  readonly #deps: DrainDeps;
  readonly #attempts = new Map<string, EvictionAttempt>();
  readonly #returns = new Map<string, number>();
  readonly #patchRefusals = new Map<string, { message: string; atMs: number }>();
  /** By blocker kind and pod name, since when. */
  readonly #holds = new Map<string, number>();
  readonly #evictedLineages = new Map<string, { atMs: number; returns: number }>();
  readonly history: PodHistory = {
    attempts: this.#attempts,
    returns: this.#returns,
    patchRefusals: this.#patchRefusals,
    heldSinceMs: (kind, pod) => this.#holds.get(`${kind} ${nameOf(pod)}`),
  };

  constructor(node: { name: string; uid: string }, deps: DrainDeps, wake: () => void) {
    const { clock, report, signal } = deps;
    const { context, stop } = scoped({ clock, report, signal });
    this.nodeUid = node.uid;
    this.stop = stop;
    this.#deps = deps;
    this.informer = new Informer(deps.cluster.pods({ on: "node", nodeName: node.name }), context, {
      freshness: "cached",
      listEveryMs: QUEUED_LIST_EVERY_MS,
      onChange: (before, after) => {
        if (after && !before) this.#noteArrival(after);
        if (before && !after) {
          this.#attempts.delete(before.uid);
          this.#returns.delete(before.uid);
        }
        wake();
      },
    });
  }

  list(): PodView[] | undefined {
    return this.informer.items && [...this.informer.items.values()];
  }

  /** The pods that a reopened node takes are meant to be there. */
  forgetReturns(): void {
    this.#evictedLineages.clear();
    this.#returns.clear();
  }

  noteHolds(holds: readonly Hold[], nowMs: number): void {
    for (const { kind, pod } of holds.map(({ blocker }) => blocker)) {
      if (pod === undefined) continue;
      if (kind !== "lookup") this.#holds.delete(`lookup ${pod}`);
      if (!this.#holds.has(`${kind} ${pod}`)) this.#holds.set(`${kind} ${pod}`, nowMs);
    }
  }

  /** Called before the request, because the watch can bring the pod's successor ahead of the reply. */
  noteStart(action: Action): void {
    const { disruptions, surges, budgets, clock } = this.#deps;
    // Kept apart from the evictions, since the refusal of one for the same pod does not undo it.
    if (action.kind === "hand-back") surges.set(action.pod, action.how === "retired" ? "retiring" : undefined);
    if (action.kind === "evict-daemon" && !this.#attempts.has(action.pod.uid))
      this.#noteAnswer(action.pod, { kind: "pending" });
    if (action.kind !== "evict" && action.kind !== "surge") return;
    const { pod } = action;
    if (action.kind === "evict") disruptions.noteRequestBegun(pod, "evicting");
    else surges.noteRequestBegun(pod, "surging");
    const budgetVersions = versionsOf(budgets.of(pod));
    if (action.kind === "evict")
      this.#attempts.set(pod.uid, { answer: { kind: "pending" }, budgetVersions, atMs: clock.now() });
    const previous = this.#evictedLineages.get(lineageOf(pod));
    const returns = Math.max(previous?.returns ?? 0, this.#returns.get(pod.uid) ?? 0);
    this.#evictedLineages.set(lineageOf(pod), { atMs: previous?.atMs ?? clock.now(), returns });
  }

  noteEnd(action: Action): void {
    if (action.kind === "evict") this.#deps.disruptions.noteRequestEnded(action.pod);
    if (action.kind === "surge") this.#deps.surges.noteRequestEnded(action.pod);
  }

  async noteFailure(action: Action, error: unknown, isRepeated: boolean): Promise<void> {
    if (action.kind === "evict" || action.kind === "evict-daemon") this.#noteAnswer(action.pod, { kind: "failed" });
    // A request that got no answer may yet take effect, and a server that sheds load needs no more lists.
    const isFinal = !["unreachable", "throttled"].includes(failureOf(error)?.kind ?? "");
    if (action.kind === "evict" && isRepeated && isFinal) await this.#clearIfUntouched(action.pod);
    // An admission webhook that is down refuses in all but name.
    if (action.kind === "surge" && isRepeated && isFinal)
      this.noteResult({ kind: "patch-refused", pod: action.pod, message: plainText(messageOf(error), 300) });
  }

  /** A failed eviction counts against the pod's app, whose other pods wait, until it is known to have had no effect. */
  async #clearIfUntouched(pod: PodView): Promise<void> {
    const fresh = await this.informer.reload().then(
      () => this.informer.items?.get(pod.uid),
      () => undefined,
    );
    if (fresh !== undefined && fresh.stopping === undefined) this.#deps.disruptions.set(pod, undefined);
  }

  noteResult(result: Extract<ActionResult, { pod: PodView }>): void {
    const { disruptions } = this.#deps;
    const { pod } = result;
    if (result.kind === "vanished") this.informer.remove(pod);
    if (result.kind === "patched") {
      this.informer.update(pod);
      this.#patchRefusals.delete(pod.uid);
    }
    if (result.kind === "patch-refused") {
      this.#patchRefusals.set(pod.uid, { message: result.message, atMs: this.#deps.clock.now() });
      this.#deps.surges.set(pod, undefined);
    }
    if (result.kind === "answered") {
      this.#noteAnswer(pod, result.answer);
      disruptions.set(pod, ["accepted", "gone"].includes(result.answer.kind) ? "evicted" : undefined);
    }
  }

  #noteAnswer({ uid }: PodView, answer: EvictionAttempt["answer"]): void {
    const budgetVersions = this.#attempts.get(uid)?.budgetVersions ?? "";
    this.#attempts.set(uid, { answer, budgetVersions, atMs: this.#deps.clock.now() });
  }

  #noteArrival(pod: PodView): void {
    const evicted = this.#evictedLineages.get(lineageOf(pod));
    // Creation times are cut to whole seconds.
    if (evicted && pod.createdAtMs > evicted.atMs - SECOND_MS) this.#returns.set(pod.uid, evicted.returns + 1);
  }
}
