import { setMaxListeners } from "node:events";
import { messageOf } from "../core/model/errors.ts";
import type { Report, Reporter } from "../core/model/reports.ts";
import type { Clock } from "../runtime/clock.ts";
import { Defect } from "../runtime/defect.ts";

/** What every loop is given. It stops when the signal aborts. */
export interface Loop {
  clock: Clock;
  report: Reporter;
  signal: AbortSignal;
}

/** A context that ends with its parent, or sooner. */
export function scoped<Parent extends Loop>(parent: Parent): { context: Parent; stop(): void } {
  const controller = new AbortController();
  // One listener for each leaving node is not a leak.
  setMaxListeners(0, controller.signal);
  const stop = (): void => {
    parent.signal.removeEventListener("abort", stop);
    controller.abort();
  };
  if (parent.signal.aborted) stop();
  else parent.signal.addEventListener("abort", stop);
  return { context: { ...parent, signal: controller.signal }, stop };
}

/** Speaks on the 1st, 2nd, 4th, 8th… failure in a row, so that a long outage does not flood the log. */
export function reportFailure(context: Loop, error: unknown, failures: number, about: Partial<Report> = {}): void {
  if (context.signal.aborted || !Number.isInteger(Math.log2(failures))) return;
  if (error instanceof Defect)
    context.report({ ...about, event: "InternalError", text: `please report this bug in lastcall: ${error.message}` });
  else context.report({ ...about, event: "CallFailed", text: `${messageOf(error)}; will retry` });
}
