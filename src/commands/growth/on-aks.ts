import { warning } from "../../core/checks/findings.ts";
import { UsageError, UserError } from "../../core/model/errors.ts";
import { plainText } from "../../core/model/text.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { kubeCluster } from "../../kube/cluster.ts";
import { loadKubeTarget } from "../../kube/config.ts";
import { Connection } from "../../kube/connection.ts";
import { stopSignal } from "../../runtime/signals.ts";
import type { GrowFlags } from "../cli/grow-flags.ts";
import { itemsOf, watchAll } from "../session/watch.ts";
import { type GrowTarget, wrongCluster } from "./grow-target.ts";

/** Listing a scale set's machines with their instance views is among Resource Manager's most rationed calls. */
const POLL_EVERY_MS = 30 * SECOND_MS;
const CLUSTER_ID =
  /^\/subscriptions\/([^/]+)\/resourceGroups\/([^/]+)\/providers\/Microsoft\.ContainerService\/managedClusters\/([^/]+)\/?$/i;

async function loadAdapter(): Promise<typeof import("../../azure/aks-pools.ts")> {
  return import("../../azure/aks-pools.ts").catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
    throw new UserError(
      "--aks needs the optional Azure packages, which the controller's image leaves out; install lastcall with npm's --include=optional",
    );
  });
}

/** The cluster's resource id stands for all three flags. */
function addressOf({ aks = "", resourceGroup, subscription }: GrowFlags): {
  subscriptionId: string;
  resourceGroup: string;
  clusterName: string;
} {
  const [, subscriptionId = subscription, group = resourceGroup, clusterName = aks.replace(/\/+$/, "")] =
    CLUSTER_ID.exec(aks) ?? [];
  if (subscriptionId === undefined || group === undefined)
    throw new UsageError("--aks needs --resource-group and --subscription, or the cluster's whole resource id");
  return { subscriptionId, resourceGroup: group, clusterName };
}

export async function openAks(typed: ReadonlyMap<string, number>, flags: GrowFlags): Promise<GrowTarget> {
  const address = addressOf(flags);
  const { AksPools, LARGEST_AKS_POOL } = await loadAdapter();
  const targets = new Map([...typed].map(([name, size]) => [name.toLowerCase(), size]));
  for (const [name, size] of targets) {
    if (!/^[a-z][a-z0-9]{0,11}$/.test(name))
      throw new UsageError(
        `"${plainText(name, 50)}" cannot name a node pool; use up to 12 letters and digits, a letter first`,
      );
    if (size > LARGEST_AKS_POOL)
      throw new UsageError(`an AKS node pool holds at most ${LARGEST_AKS_POOL} nodes; spread ${name} over several`);
  }

  const unobserved = (): void => {};
  const connection = new Connection(loadKubeTarget(flags), unobserved);
  const loop = { clock: connection.serverClock, signal: stopSignal(), report: unobserved };
  const cluster = kubeCluster(connection);
  const pollIntervalMs = flags.pollInterval ?? POLL_EVERY_MS;
  const template = { ...flags, tags: flags.tag, nodeSubnetId: flags.nodeSubnet, podSubnetId: flags.podSubnet };
  const pools = new AksPools({
    ...address,
    template,
    endpoint: flags.azureEndpoint,
    poolNames: [...targets.keys()],
  });
  const [nodes, { pools: current }] = await Promise.all([watchAll(cluster.nodes, loop), pools.read()]);

  const missing = [...targets.keys()].filter((name) => !pools.existing.includes(name));
  if (missing.length > 0 && flags.vmSize === undefined) {
    throw new UsageError(
      `there is no node pool ${missing.join(" or ")} (there is ${pools.existing.join(", ")}); give --vm-size to add it`,
    );
  }
  const prefix = `${pools.nodeResourceGroup.toLowerCase()}/`;
  const isFamiliar = itemsOf(nodes).some((node) => pools.machineIdOf(node)?.startsWith(prefix));
  const planned = current.map((pool) =>
    flags.autoscale && missing.includes(pool.name) ? { ...pool, autoscaled: true } : pool,
  );
  const autoscaled = planned.filter(({ name, autoscaled }) => targets.has(name) && autoscaled);
  return {
    ...{ pools, targets, current: planned, nodes, cluster, loop },
    pollIntervalMs: () => pollIntervalMs,
    findings: [
      ...(isFamiliar ? [] : [wrongCluster(`the resource group ${pools.nodeResourceGroup}`)]),
      ...autoscaled.map(({ name }) =>
        warning(
          "autoscaled",
          `${name} is autoscaled, so once it exists it is repaired but not resized`,
          "raise its minimum to make it grow",
        ),
      ),
    ],
  };
}
