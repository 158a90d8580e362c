/** What an app with no PDB keeps through a drain, as the manual's table has it. */
import type { PodView } from "../../../src/core/model/cluster.ts";
import type { Policy } from "../../../src/core/model/policy.ts";
import { type App, podsIn } from "../world/app.ts";

export const hasReplicas = ({ kind }: App) => kind === "ReplicaSet" || kind === "StatefulSet" || kind === "Custom";

const rolls = ({ kind, recreates }: App) => kind === "ReplicaSet" && !recreates;

export function isCopyDue(app: App, { annotations }: PodView, { surge }: Policy) {
  const losesNone = app.maxUnavailable !== undefined && Object.values(app.maxUnavailable)[0] === 0;
  return (
    surge === "auto" && annotations["lastcall/surge"] !== "false" && rolls(app) && (app.replicas === 1 || losesNone)
  );
}

export function fewestWithoutCopy(app: App, { withoutPdb }: Policy) {
  const { replicas = 0, maxUnavailable = { percent: 25 } } = app;
  if (withoutPdb === "keep-one") return Math.min(1, replicas - 1);
  if (rolls(app)) return replicas - Math.max(1, podsIn(maxUnavailable, replicas, Math.floor));
  return replicas - (app.kind === "StatefulSet" ? 1 : Math.max(1, Math.floor(replicas / 4)));
}

export function fewestAvailable(app: App, pod: PodView, policy: Policy) {
  return isCopyDue(app, pod, policy) ? (app.replicas ?? 0) : fewestWithoutCopy(app, policy);
}
