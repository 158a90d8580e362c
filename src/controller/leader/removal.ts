import { failureOf } from "../../core/model/errors.ts";
import { Listeners } from "../../runtime/listeners.ts";

/** Whether lastcall's AWS resources are being destroyed. The module and the template delete the queue before the role. */
export class Removal {
  readonly changed = new Listeners<[]>();
  isQueueDeleted = false;

  /** Any other failure leaves it unknown. */
  notePoll(error: unknown): void {
    const isDeleted = /QueueDoesNotExist|NonExistentQueue/.test(failureOf(error)?.code ?? "");
    if (isDeleted === this.isQueueDeleted || (error !== undefined && !isDeleted)) return;
    this.isQueueDeleted = isDeleted;
    this.changed.emit();
  }
}
