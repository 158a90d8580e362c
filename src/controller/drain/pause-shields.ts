import { reportFailure } from "../../cache/loop.ts";
import { activePauses, CONTROLS, endOf } from "../../core/controls/controls.ts";
import { isShieldedFor } from "../../core/drain/shield.ts";
import { marksPatch } from "../../core/marks/patch.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** Shields each node that a pause names. A pause of the whole cluster does not, since that would write to every Node. */
export function shieldPausedNodes(deps: LeaderDeps): void {
  const { nodes, inventory, lease, clock, signal } = deps;
  const pausedUntilMs = ({ instanceId }: NodeView): number | undefined => {
    const pause = activePauses(lease.get(CONTROLS), clock.now()).find((each) => each.instanceId === instanceId);
    return instanceId !== undefined && pause && inventory.isOurs(inventory.instance(instanceId)?.groupName)
      ? endOf(pause)
      : undefined;
  };
  const reconciler: Reconciler<string> = new Reconciler(deps, {
    reconcile: (name) => {
      const node = inventory.known ? nodes.named(name) : undefined;
      const untilMs = node && pausedUntilMs(node);
      const patch = node && marksPatch(node, { isPaused: untilMs !== undefined });
      if (node && patch) reconciler.start(name, "shield", () => nodes.patch(node, patch));
      else reconciler.forget(name);
      return untilMs;
    },
    onError: (name, error, failures) => reportFailure(deps, error, failures, { node: nodes.named(name) }),
  });
  const wake = (node: NodeView | undefined): void => {
    if (node && (isShieldedFor(node, "pause") || pausedUntilMs(node) !== undefined)) reconciler.enqueue(node.name);
  };
  const wakeAll = (): void => {
    for (const node of nodes.all()) wake(node);
  };
  nodes.changed.add((_, after) => wake(after), signal);
  lease.changed.add((key) => key === CONTROLS.key && wakeAll(), signal);
  inventory.instanceChanged.add((instanceId) => wake(nodes.of(instanceId)), signal);
  inventory.groupChanged.add(() => {
    for (const { instanceId = "" } of lease.get(CONTROLS).pauses) wake(nodes.of(instanceId));
  }, signal);
  inventory.becameKnown.add(wakeAll, signal);
  wakeAll();
}
