import { type Loop, reportFailure } from "../../cache/loop.ts";
import { isBeingRemoved, QUEUE_DELETION } from "../../core/enrolment/removal.ts";
import { failureOf } from "../../core/model/errors.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Inventory } from "../hooks/inventory.ts";
import type { LeaseState } from "./lease-state.ts";

/** No message tells of a hook any more, and the role has little time left. */
const SWEEP_EVERY_MS = 5 * SECOND_MS;

/** Notices that lastcall's queue has been deleted, and sweeps often while that may be the start of a destroy. */
export class Removal {
  readonly #lease: LeaseState;
  readonly #loop: Loop;
  /** By this leader's last poll that got an answer. */
  #isMissing: boolean | undefined;

  constructor(inventory: Inventory, lease: LeaseState, loop: Loop) {
    this.#lease = lease;
    this.#loop = loop;
    let sweepAtMs = 0;
    const reconciler: Reconciler<"sweep"> = new Reconciler(loop, {
      reconcile: () => {
        const nowMs = loop.clock.now();
        if (!this.isUnderWay) return undefined;
        if (nowMs < sweepAtMs) return sweepAtMs;
        sweepAtMs = nowMs + SWEEP_EVERY_MS;
        reconciler.start("sweep", "sweep", () => inventory.sweep());
        return sweepAtMs;
      },
      onError: (_, error, failures) => reportFailure(loop, error, failures),
    });
    lease.changed.add((key) => key === QUEUE_DELETION.key && reconciler.enqueue("sweep"), loop.signal);
    if (this.isUnderWay) reconciler.enqueue("sweep");
  }

  get queueDeletedAtMs(): number | undefined {
    return this.#isMissing === false ? undefined : this.#lease.get(QUEUE_DELETION).at;
  }

  get isUnderWay(): boolean {
    return isBeingRemoved(this.queueDeletedAtMs, this.#loop.clock.now());
  }

  /** Any other failure says nothing either way. */
  notePoll(error: unknown): void {
    const isMissing = /QueueDoesNotExist|NonExistentQueue/.test(failureOf(error)?.code ?? "");
    if (error !== undefined && !isMissing) return;
    const wasMissing = this.#isMissing ?? this.queueDeletedAtMs !== undefined;
    this.#isMissing = isMissing;
    if (isMissing === wasMissing) return;
    void this.#lease.save(QUEUE_DELETION, { v: 1, at: isMissing ? this.#loop.clock.now() : undefined });
    const text = "lastcall's queue does not exist; if every node leaves now too, the cluster is taken to be destroyed";
    if (isMissing) this.#loop.report({ event: "QueueDeleted", text });
  }
}
