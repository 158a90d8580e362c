import type { Installation } from "../core/model/installation.ts";
import type { Cluster } from "../core/model/ports.ts";
import type { Connection } from "./connection.ts";
import { deploymentPorts } from "./deployments.ts";
import { jobPorts } from "./jobs.ts";
import { leasePorts } from "./lease.ts";
import { nodePorts } from "./nodes.ts";
import { podPorts } from "./pods.ts";
import { quotaPorts } from "./quotas.ts";
import { volumePorts } from "./volumes.ts";
import { workloadPorts } from "./workloads.ts";

export function kubeCluster(connection: Connection, installation?: Installation): Cluster {
  return {
    ...nodePorts(connection),
    ...podPorts(connection),
    ...workloadPorts(connection),
    ...deploymentPorts(connection),
    ...jobPorts(connection),
    ...quotaPorts(connection),
    ...volumePorts(connection),
    ...leasePorts(connection, installation),
  };
}
