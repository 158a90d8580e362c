import { reportFailure } from "../../cache/loop.ts";
import { CONTROL_PLANE_GROUPS, controlPlaneGroups, isControlPlane } from "../../core/drain/control-plane.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import { type LeaderDeps, soonAtMs } from "../leader/deps.ts";
import { controlPlaneFacts } from "../leader/groups.ts";

/** Keeps the names of the control plane's ASGs on the Lease, which often changes hands just as a member goes. */
export function rememberControlPlane(deps: LeaderDeps): void {
  const { nodes, inventory, lease, signal } = deps;
  const reconciler: Reconciler<"groups"> = new Reconciler(deps, {
    reconcile: (): undefined => {
      const stored = lease.get(CONTROL_PLANE_GROUPS);
      if (!nodes.known || !inventory.known || (stored.groups.length === 0 && !nodes.all().some(isControlPlane))) return;
      const wanted = controlPlaneGroups(controlPlaneFacts(deps));
      if (!lease.holds(CONTROL_PLANE_GROUPS, wanted))
        reconciler.start("groups", "save", () => lease.save(CONTROL_PLANE_GROUPS, wanted));
    },
    onError: (_, error, failures) => reportFailure(deps, error, failures),
  });
  const soon = (): void => reconciler.enqueue("groups", soonAtMs(deps));
  for (const source of [inventory.becameKnown, inventory.groupChanged]) source.add(soon, signal);
  nodes.changed.add((before, after) => (after ? isControlPlane(after) : !before) && soon(), signal);
  soon();
}
