import { endOf, pauseText } from "../../controls/controls.ts";
import { losesPowerNow } from "../../model/notices.ts";
import { hardDeadlineOf, mustStartAtMs } from "../deadline.ts";
import type { Hold } from "../hold.ts";
import { cappedWait } from "../hold.ts";
import { isClosed } from "../marks.ts";
import type { Stage } from "../plan.ts";
import { waitIn } from "../plan.ts";
import { recordOf } from "../record.ts";
import { EXCEPTION_REASONS, workloadOf } from "../verdict.ts";
import type { DepartureView, NodeRule } from "../view.ts";

/** The waits that stop a node as a whole, wherever its drain has got to. */

/** A pause outlasts `--drain-deadline`. It gives way in time for the pods to leave before AWS takes the instance. */
function pauseHold(view: DepartureView, nowMs: number): Hold | undefined {
  const { pause } = view;
  if (pause === undefined) return undefined;
  const untilMs = Math.min(endOf(pause), mustStartAtMs(workloadOf(view, nowMs) ?? [], hardDeadlineOf(view)));
  return nowMs < untilMs ? { blocker: { kind: "paused", text: pauseText(pause) }, untilMs } : undefined;
}

function brakeHold(view: DepartureView, nowMs: number): Hold | undefined {
  const { brake, deadline, interruption } = view;
  if (brake === undefined || view.isBestEffort || losesPowerNow(interruption)) return undefined;
  const untilMs = Math.min(brake.untilMs, mustStartAtMs(workloadOf(view, nowMs) ?? [], deadline));
  return nowMs < untilMs ? { blocker: brake.blocker, untilMs } : undefined;
}

export function stopOf(view: DepartureView, nowMs: number): Hold | undefined {
  return pauseHold(view, nowMs) ?? brakeHold(view, nowMs);
}

/** A hook cannot be taken back, but until its deadline the node is as good a home as it was. */
export function keptOpen(view: DepartureView, nowMs: number): Stage | undefined {
  const { node, cause, brake } = view;
  const hold = brake?.reopens && cause === "hook" ? brakeHold(view, nowMs) : undefined;
  if (hold === undefined || node === undefined) return undefined;
  // The pods that it has lost still need a place when the brake is lifted.
  const moves = recordOf(node)?.moves?.map((moved) => ({ ...moved, takenBackAt: undefined }));
  return waitIn("scheduled", isClosed(node) ? { ...hold, action: { kind: "reopen", node, moves } } : hold);
}

export const stopped: NodeRule = ({ view, nowMs, note }) => {
  const hold = stopOf(view, nowMs);
  if (hold === undefined && view.pause && nowMs < endOf(view.pause))
    note(cappedWait({ kind: "paused", text: "AWS is about to take the instance, so the pause gives way" }));
  if (view.deadline?.isOperators)
    note({
      event: "ReleaseException",
      text: `nothing holds the node: ${EXCEPTION_REASONS.operator}`,
      exception: "operator",
    });
  return hold;
};
