import { type Loop, reportFailure } from "../../cache/loop.ts";
import { failureOf } from "../../core/model/errors.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Inventory } from "../hooks/inventory.ts";

/** No message tells of a hook any more, and the role has little time left. */
const SWEEP_EVERY_MS = 3 * SECOND_MS;
/** A role that outlasts its queue by more than this is not being destroyed. */
const LONGEST_REMOVAL_MS = 3 * MINUTE_MS;

/** Whether lastcall's AWS resources are being destroyed. The module and the template delete the queue before the role. */
export class Removal {
  readonly changed = new Listeners<[]>();
  readonly #loop: Loop;
  #deletedAtMs: number | undefined;

  constructor(inventory: Inventory, loop: Loop) {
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
    this.changed.add(() => reconciler.enqueue("sweep"), loop.signal);
  }

  get isQueueDeleted(): boolean {
    return this.#deletedAtMs !== undefined;
  }

  get isUnderWay(): boolean {
    return this.#loop.clock.now() < (this.#deletedAtMs ?? -Infinity) + LONGEST_REMOVAL_MS;
  }

  /** Any other failure says nothing either way. */
  notePoll(error: unknown): void {
    const isDeleted = /QueueDoesNotExist|NonExistentQueue/.test(failureOf(error)?.code ?? "");
    if (isDeleted === this.isQueueDeleted || (error !== undefined && !isDeleted)) return;
    this.#deletedAtMs = isDeleted ? this.#loop.clock.now() : undefined;
    const text = "lastcall's queue does not exist; if every node leaves now too, the cluster is taken to be destroyed";
    if (isDeleted) this.#loop.report({ event: "QueueDeleted", text });
    this.changed.emit();
  }
}
