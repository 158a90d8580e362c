import { isDeepStrictEqual } from "node:util";
import { reportFailure } from "../../cache/loop.ts";
import type { Pause } from "../../core/controls/controls.ts";
import { activePauses, CONTROLS, endOf, pauseText } from "../../core/controls/controls.ts";
import type { Report } from "../../core/model/reports.ts";
import { earliest } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** Says when a pause begins and ends. A new leader says which are in force. */
export function announcePauses(deps: LeaderDeps): void {
  const { lease, clock, signal, report } = deps;
  let told = new Map<string, Pause>();
  const reconciler = new Reconciler<"pauses">(deps, {
    reconcile,
    onError: (_, error, failures) => reportFailure(deps, error, failures),
  });

  function about({ instanceId }: Pause): Pick<Report, "instanceId" | "node"> {
    return { instanceId, node: deps.nodes.of(instanceId ?? "") };
  }

  function reconcile(): number {
    const pauses = activePauses(lease.get(CONTROLS), clock.now());
    const current = new Map(pauses.map((pause) => [pause.instanceId ?? "", pause]));
    for (const [scope, pause] of current)
      if (!isDeepStrictEqual(told.get(scope), pause))
        report({ event: "Paused", text: pauseText(pause), ...about(pause) });
    for (const [scope, pause] of told)
      if (!current.has(scope)) report({ event: "Resumed", text: "the pause has ended", ...about(pause) });
    told = current;
    return earliest(pauses.map(endOf));
  }

  lease.changed.add((key) => key === CONTROLS.key && reconciler.enqueue("pauses"), signal);
  reconciler.enqueue("pauses");
}
