import type { Failure } from "../../core/model/errors.ts";
import { MINUTE_MS } from "../../core/model/time.ts";

/** Without these no node is drained. Lacking any other costs a feature, and is logged where it is missed. */
const ESSENTIAL =
  /^(sqs:|autoscaling:(Complete|Record|DescribeAutoScaling|DescribeLifecycle))|(list|watch) (nodes|pods)$|patch nodes$|leases$/;
/** A call that is denied and no longer tried must not keep the replica unready for ever. */
const REMEMBER_FOR_MS = 2 * MINUTE_MS;

/** The essential calls that were last answered with "access denied", for readiness. */
export class Denials {
  readonly #deniedAtMs = new Map<string, number>();

  observeCall(action: string, failure: Failure | undefined, nowMs: number): void {
    if (failure === undefined) this.#deniedAtMs.delete(action);
    else if (failure.kind === "denied" && ESSENTIAL.test(action)) this.#deniedAtMs.set(action, nowMs);
  }

  current(nowMs: number): string[] {
    return [...this.#deniedAtMs].filter(([, atMs]) => nowMs < atMs + REMEMBER_FOR_MS).map(([action]) => action);
  }
}
