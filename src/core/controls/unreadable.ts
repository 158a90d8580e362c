/**
 * A pause, a brake or a verdict that cannot be read may have said "stop". So it becomes a pause of the whole cluster,
 * which is shown, alerted on and lifted like any other, and its text is kept under another key until then.
 */
import type { Labels } from "../model/cluster.ts";
import type { LeaseView } from "../model/ports.ts";
import { BRAKES } from "../verdict/brake.ts";
import { ROLLOUTS } from "../verdict/rollout-record.ts";
import { activePauses, CONTROLS, pausedUntilMs, withPauses } from "./controls.ts";

type Annotated = Pick<LeaseView, "annotations">;

const STOPS = [CONTROLS, BRAKES, ROLLOUTS];
const PREFIX = "lastcall/unreadable-";

/** For every Lease that is read. Whoever writes it next makes the change last. */
export function withUnreadableSetAside(lease: LeaseView): LeaseView {
  const annotations = { ...lease.annotations };
  const reasons = STOPS.flatMap(({ key, faultOf }) => {
    const fault = faultOf(lease);
    if (fault === undefined) return [];
    annotations[key.replace("lastcall/", PREFIX)] = annotations[key] ?? "";
    delete annotations[key];
    return `the Lease's annotation ${key} cannot be read (${fault}); lastcall resume shows it, and goes on without it`;
  });
  if (reasons.length === 0) return lease;
  const [controls, at] = [CONTROLS.of({ annotations }), lease.renewedAtMs];
  const earlier = activePauses(controls, at).find(({ instanceId }) => instanceId === undefined);
  const reason = [...reasons, earlier?.reason ?? []].flat().join("; ");
  annotations[CONTROLS.key] = CONTROLS.write(withPauses(controls, [{ at, reason }], at));
  return { ...lease, annotations };
}

/** By the key that each had. */
export function unreadableOn({ annotations }: Annotated): Labels {
  const entries = Object.entries(annotations).filter(([key]) => key.startsWith(PREFIX));
  return Object.fromEntries(entries.map(([key, text]) => [key.replace(PREFIX, "lastcall/"), text]));
}

export function isPausedAsUnreadable(lease: Annotated, nowMs: number): boolean {
  return Object.keys(unreadableOn(lease)).length > 0 && nowMs < pausedUntilMs(CONTROLS.of(lease));
}

export function withoutUnreadable(annotations: Labels): Labels {
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => !key.startsWith(PREFIX)));
}
