/** Holds that begin only once one of an app's pods has moved, so that no rule meets them ahead of the drain. */

import type { App } from "../drain/apps/app.ts";
import { troubleText } from "../drain/apps/pod-state.ts";
import { BALANCER_CONTROLLER, controllerReadyAtMs } from "../drain/apps/target-gates.ts";
import type { Preview, Wait } from "../drain/preview.ts";
import { type BlockerKind, podBlocker } from "../model/blockers.ts";
import type { PodView } from "../model/cluster.ts";
import type { Ask } from "../model/queries.ts";

export function laterWaits(pod: PodView, app: App, preview: Preview, ask: Ask): Wait[] {
  const wait = (kind: BlockerKind, predicate: string, prospect: Wait["prospect"] = "short"): Wait => ({
    ...{ pod, prospect },
    blocker: podBlocker(kind, pod, predicate),
  });
  const pending = app.pods.find(({ unschedulable }) => unschedulable);
  const waits = [
    pending && wait("room", `may find no room, since ${troubleText(pending)} and is ahead of it`),
    preview.rebuilds(pod) &&
      wait("local-data", "is down until its node has gone and something has deleted its claim", "operator"),
    app.deployment === undefined &&
      app.kind !== "ReplicaSet" &&
      pod.finalizers.length > 0 &&
      wait("finalizer", `gets no successor until its finalizer ${pod.finalizers.join(", ")} is removed`),
    pod.hasTargetGate &&
      controllerReadyAtMs(ask) === Infinity &&
      wait("successor", `needs ${BALANCER_CONTROLLER} to admit its successor, and no pod of that is Ready`),
  ];
  return waits.filter((each) => typeof each === "object");
}
