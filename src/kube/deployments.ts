import type { V1Deployment, V1RollingUpdateDeployment } from "@kubernetes/client-node";
import type { DeploymentView, Limit, Owner } from "../core/model/cluster.ts";
import type { Cluster } from "../core/model/ports.ts";
import { plainText } from "../core/model/text.ts";
import { SECOND_MS } from "../core/model/time.ts";
import type { Connection } from "./connection.ts";
import { apiVersionOf, quantityOf, selectorOf, type Wire } from "./wire.ts";

type Pace = Wire<V1RollingUpdateDeployment>;

/** An Argo Rollout has a Deployment's fields, with strategies of its own. */
type RawDeployment = Wire<V1Deployment> & { spec?: { strategy?: { canary?: Pace; blueGreen?: Pace } } };

function limitOf(amount: number | string = "25%"): Limit {
  const size = Number.parseInt(String(amount), 10);
  return String(amount).endsWith("%") ? { percent: size } : { count: size };
}

/** A quota that was lowered below what is in use would refuse an evicted pod's successor as well. */
function isQuotaFull(message: string): boolean {
  const [, used, limited] = /exceeded quota: .* used: (\S+), limited: (\S+)/.exec(message) ?? [];
  const amountsIn = (list = ""): number[] => list.split(",").map((entry) => quantityOf(entry.split("=")[1]));
  const limits = amountsIn(limited);
  return used !== undefined && amountsIn(used).every((amount, index) => amount <= (limits[index] ?? 0));
}

export function slimDeployment({ spec, status }: RawDeployment): DeploymentView {
  const { type, rollingUpdate, canary, blueGreen } = spec?.strategy ?? {};
  // A blue-green update starts a whole second set before it stops a pod.
  const pace = blueGreen ? { maxUnavailable: 0, maxSurge: "100%", ...blueGreen } : (rollingUpdate ?? canary);
  const failure = status?.conditions?.find((each) => each.type === "ReplicaFailure" && each.reason === "FailedCreate");
  const isOverdue = status?.conditions?.some(({ reason }) => reason === "ProgressDeadlineExceeded");
  return {
    replicas: spec?.replicas ?? 1,
    selector: selectorOf(spec?.selector ?? {}),
    minReadyMs: (spec?.minReadySeconds ?? 0) * SECOND_MS,
    maxUnavailable: limitOf(pace?.maxUnavailable),
    maxSurge: limitOf(pace?.maxSurge),
    creationFailure: failure && plainText(failure.message ?? "FailedCreate", 300),
    isQuotaFull: isQuotaFull(failure?.message ?? ""),
    recreates: type === "Recreate",
    updateHalt: spec?.paused ? "paused" : isOverdue ? "ProgressDeadlineExceeded" : undefined,
  };
}

export function deploymentPorts(connection: Connection): Pick<Cluster, "deployment"> {
  return {
    async deployment(namespace: string, owner: Owner): Promise<DeploymentView | undefined> {
      const resource = `${owner.kind.toLowerCase()}s`;
      const path = `/apis/${apiVersionOf(owner)}/namespaces/${namespace}/${resource}/${encodeURIComponent(owner.name)}`;
      const raw = await connection.get<RawDeployment>({ action: `get ${resource}`, path });
      return raw?.metadata?.uid === owner.uid ? slimDeployment(raw) : undefined;
    },
  };
}
