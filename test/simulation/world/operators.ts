/** Operators that watch Nodes: they restart a database on a cordon, or keep a pod on each node and remove it with the node. */
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { type App, HOSTNAME_LABEL } from "./app.ts";
import { SECOND } from "./clock.ts";
import type { ApiServer } from "./cluster.ts";
import type { Workloads } from "./workloads.ts";

/** An operator makes one app of it for each Node, called `<name>.<node>`. */
export interface NodeApp extends App {
  /** As a storage engine's is: its PDB allows nothing until its node is cordoned and no pod there uses a volume. */
  isGuarded?: boolean;
}

const REACTS_AFTER_MS = 2 * SECOND;

export const usesVolume = (pod: PodView) => pod.claimNames.length > 0 && !pod.containersExited;

/** One member at a time on each node, but it does not look at the other nodes. */
function restartOnCordon(api: ApiServer, workloads: Workloads, { name }: NodeView) {
  const pods = api.podsOn(name).filter((pod) => workloads.appOf(pod).restartsOnCordon && !pod.stopping);
  for (const { uid } of new Map(pods.map((pod) => [pod.labels.app, pod])).values()) api.deletePod(uid);
}

export function runOperators(api: ApiServer, workloads: Workloads, nodeApps: readonly NodeApp[] = []) {
  function reconcile(nodeName: string) {
    const node = api.nodeNamed(nodeName);
    for (const { isGuarded, ...template } of nodeApps) {
      const name = `${template.name}.${nodeName}`;
      const known = workloads.apps.get(name);
      const guards = isGuarded && node && (!node.cordoned || api.podsOn(nodeName).some(usesVolume));
      const wanted = { deleted: node === undefined, budgets: guards ? [0] : [] };
      const hasChanged = known?.deleted !== wanted.deleted || known.budgets.length !== wanted.budgets.length;
      const pinned = { nodeSelector: { [HOSTNAME_LABEL]: nodeName }, isOfNode: true };
      if (hasChanged && (known || node)) workloads.apply({ ...template, name, ...pinned, ...wanted });
    }
  }

  api.nodes.listeners.add(({ before, after }) => {
    if (after?.cordoned && !before?.cordoned)
      api.later(REACTS_AFTER_MS, () => api.nodes.get(after.uid)?.cordoned && restartOnCordon(api, workloads, after));
    if (nodeApps.length > 0) api.later(REACTS_AFTER_MS, () => reconcile((after ?? before).name));
  });
  api.pods.listeners.add(({ before, after }) => {
    const { nodeName, claimNames } = after ?? before;
    if (nodeApps.length > 0 && nodeName && claimNames.length > 0) api.later(0, () => reconcile(nodeName));
  });
}
