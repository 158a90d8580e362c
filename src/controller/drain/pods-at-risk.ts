import type { Phase } from "../../core/drain/record.ts";
import type { DepartureView } from "../../core/drain/view.ts";
import { nameOf, type PodView } from "../../core/model/cluster.ts";
import { traitsOf } from "../../core/model/notices.ts";
import type { Report } from "../../core/model/reports.ts";
import { listOf } from "../../core/model/text.ts";
import type { TrackedHook } from "../hooks/open-hooks.ts";

/** The pods that a node would lose if its hook ended now. They outlive the Node, which may go before that end is seen. */
export class PodsAtRisk {
  #pods: readonly PodView[] = [];
  #hooks: readonly TrackedHook[] = [];

  note(view: DepartureView, workload: PodView[] | undefined, phase: Phase, open: readonly TrackedHook[]): void {
    if (open.length > 0) this.#hooks = open;
    // The pods of a machine that is off are deleted too, which is no drain.
    if (view.interruption && traitsOf(view.interruption).isAfterTheFact) return;
    if (phase === "release") this.#pods = [];
    else if (view.node?.ready && workload !== undefined) this.#pods = workload;
  }

  /** For when the hook is over. One that was never seen to be open may not have begun yet. */
  warning(): Report | undefined {
    if (this.#pods.length === 0 || !this.#hooks.some(({ isProven, isCompleted }) => isProven && !isCompleted))
      return undefined;
    const pods = listOf(this.#pods.map(nameOf));
    const text = `the lifecycle hook timed out or someone else ended it, with these pods still on the node: ${pods}`;
    return { event: "HookEndedEarly", text };
  }
}
