import { once } from "node:events";
import type { VirtualMachineScaleSet } from "@azure/arm-compute";
import type { AgentPool } from "@azure/arm-containerservice";
import type { NodeView } from "../core/cluster.ts";
import { messageOf, UserError } from "../core/errors.ts";
import type { Pool, PoolReading, Pools } from "../core/growth/pools.ts";
import { plainText } from "../core/text.ts";
import { AzureClients } from "./clients.ts";
import { isParked, machineIdOfProvider, machinesOf } from "./machines.ts";

export const LARGEST_AKS_POOL = 1000;

/** For the pools that have to be added. An existing pool keeps its own settings. */
export interface PoolTemplate {
  vmSize: string | undefined;
  kubernetesVersion: string | undefined;
  maxPods: number | undefined;
  ephemeralDisks: boolean;
  tags: Record<string, string> | undefined;
  nodeSubnetId: string | undefined;
  podSubnetId: string | undefined;
  autoscale: { min: number; max: number } | undefined;
}

export interface AksOptions {
  subscriptionId: string;
  resourceGroup: string;
  clusterName: string;
  endpoint: URL | undefined;
  poolNames: readonly string[];
  template: PoolTemplate;
  pollIntervalMs: number;
}

interface Known {
  agentPool: AgentPool;
  set: VirtualMachineScaleSet | undefined;
  parked: number;
}

interface Poller {
  submitted(): Promise<unknown>;
  pollUntilDone(): Promise<unknown>;
}

function unsettled(
  what: string,
  state: string | undefined,
  settled: readonly string[] = ["Succeeded", "Failed", "Canceled"],
): string | undefined {
  return settled.some((each) => each.toLowerCase() === state?.toLowerCase())
    ? undefined
    : `${what} is ${plainText(state ?? "in no known state")}`;
}

/** An AKS cluster's node pools. Sizes go through AKS; repair goes to the scale sets behind them. */
export class AksPools implements Pools {
  readonly shrinksOnRemoval = true;
  /** Known after the first reading. */
  nodeResourceGroup = "";

  readonly #options: AksOptions;
  readonly #clients: AzureClients;
  readonly #known = new Map<string, Known>();
  readonly #underWay = new Set<string>();
  readonly #troubles = new Map<string, string>();

  constructor(options: AksOptions) {
    this.#options = options;
    this.#clients = new AzureClients(options.subscriptionId, options.endpoint);
  }

  machineIdOf(node: NodeView): string | undefined {
    return machineIdOfProvider(node.providerId);
  }

  exists(poolName: string): boolean {
    return this.#known.has(poolName);
  }

  async read(): Promise<PoolReading> {
    const { resourceGroup, clusterName, poolNames } = this.#options;
    const clients = this.#clients;
    // Taken before the reads, so that an operation that ends during them is not mistaken for one that they reflect.
    const underWay = new Set(this.#underWay);
    const cluster = await clients.call("read the cluster", (options) =>
      clients.containers.managedClusters.get(resourceGroup, clusterName, options),
    );
    if (cluster.powerState?.code === "Stopped")
      throw new UserError(`${clusterName} is stopped; start it with az aks start`);
    this.nodeResourceGroup = cluster.nodeResourceGroup ?? "";
    const [agentPools, sets] = await Promise.all([
      clients.call("list node pools", (options) =>
        Array.fromAsync(clients.containers.agentPools.list(resourceGroup, clusterName, options)),
      ),
      clients.call("list scale sets", (options) =>
        Array.fromAsync(clients.compute.virtualMachineScaleSets.list(this.nodeResourceGroup, options)),
      ),
    ]);
    const clusterBusy = unsettled("the cluster", cluster.provisioningState);
    const pools: Pool[] = [];
    for (const name of new Set([...poolNames, ...agentPools.flatMap((pool) => pool.name ?? [])])) {
      const agentPool = agentPools.find((pool) => pool.name === name);
      const set = sets.find(({ tags }) => (tags?.["aks-managed-poolName"] ?? tags?.poolName) === name);
      const pool = await this.#poolOf(name, agentPool, set);
      pools.push({
        ...pool,
        busy: clusterBusy ?? pool.busy ?? (underWay.has(name) ? `an operation on ${name} is under way` : undefined),
      });
    }
    return { pools, wasThrottled: clients.takeThrottled() };
  }

  resize(name: string, count: number): Promise<void> {
    const { resourceGroup, clusterName } = this.#options;
    const agentPool = this.#known.get(name)?.agentPool;
    // AKS still believes in machines that an interrupted repair removed, and would see nothing to do.
    if (agentPool !== undefined && (agentPool.count ?? 0) >= count) return this.restore(name, count);
    const wanted = agentPool ? { ...agentPool, count } : this.#newPool(count);
    const guard = agentPool?.eTag ? { ifMatch: agentPool.eTag } : {};
    return this.#begin(name, `resize node pool ${name}`, (options) =>
      this.#clients.containers.agentPools.createOrUpdate(resourceGroup, clusterName, name, wanted, {
        ...options,
        ...guard,
      }),
    );
  }

  restore(name: string, size: number): Promise<void> {
    const { set, parked = 0 } = this.#known.get(name) ?? {};
    const sku = { ...set?.sku, capacity: size + parked };
    return this.#begin(name, `restore the capacity of ${name}`, (options) =>
      this.#clients.compute.virtualMachineScaleSets.update(this.nodeResourceGroup, set?.name ?? "", { sku }, options),
    );
  }

  remove(name: string, machineIds: readonly string[]): Promise<void> {
    const instanceIds = machineIds.map((id) => id.slice(id.lastIndexOf("/") + 1));
    return this.#begin(name, `delete machines of ${name}`, (options) =>
      this.#clients.compute.virtualMachineScaleSets.deleteInstances(
        this.nodeResourceGroup,
        this.#known.get(name)?.set?.name ?? "",
        { instanceIds },
        options,
      ),
    );
  }

  async #poolOf(
    name: string,
    agentPool: AgentPool | undefined,
    set: VirtualMachineScaleSet | undefined,
  ): Promise<Pool> {
    const clients = this.#clients;
    const setName = set?.name;
    const vms =
      setName === undefined
        ? []
        : await clients.call("list machines", (options) =>
            Array.fromAsync(
              clients.compute.virtualMachineScaleSetVMs.list(this.nodeResourceGroup, setName, {
                ...options,
                expand: "instanceView",
              }),
            ),
          );
    const parked = vms.filter(isParked).length;
    if (agentPool === undefined) this.#known.delete(name);
    else this.#known.set(name, { agentPool, set, parked });
    return {
      name,
      size: set?.sku?.capacity === undefined ? (agentPool?.count ?? 0) : set.sku.capacity - parked,
      max: LARGEST_AKS_POOL,
      autoscaled: agentPool?.enableAutoScaling ?? false,
      busy:
        (agentPool && unsettled(`node pool ${name}`, agentPool.provisioningState)) ??
        (set && unsettled(`scale set ${setName}`, set.provisioningState, ["Succeeded", "Failed"])),
      machines: machinesOf(this.nodeResourceGroup, setName ?? "", vms),
      trouble: this.#troubles.get(name) ?? agentPool?.status?.provisioningError?.message,
    };
  }

  #newPool(count: number): AgentPool {
    const { vmSize, kubernetesVersion, maxPods, ephemeralDisks, tags, nodeSubnetId, podSubnetId, autoscale } =
      this.#options.template;
    const settings = {
      vmSize,
      maxPods,
      tags,
      orchestratorVersion: kubernetesVersion,
      vnetSubnetID: nodeSubnetId,
      podSubnetID: podSubnetId,
    };
    return {
      ...Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined)),
      ...{ mode: "User", osType: "Linux", typePropertiesType: "VirtualMachineScaleSets", count },
      ...(ephemeralDisks && { osDiskType: "Ephemeral" }),
      ...(autoscale && {
        enableAutoScaling: true,
        minCount: autoscale.min,
        maxCount: autoscale.max,
        count: Math.min(Math.max(count, autoscale.min), autoscale.max),
      }),
    };
  }

  /** Returns once Azure has accepted the operation. It takes minutes, so its end is awaited in the background. */
  async #begin(
    name: string,
    action: string,
    start: (options: { updateIntervalInMs: number }) => Poller,
  ): Promise<void> {
    const poller = start({ updateIntervalInMs: this.#options.pollIntervalMs });
    await this.#clients.call(action, (options) => abortable(poller.submitted(), options.abortSignal));
    this.#underWay.add(name);
    void poller
      .pollUntilDone()
      .catch((error: unknown) => this.#troubles.set(name, plainText(messageOf(error), 300)))
      .finally(() => this.#underWay.delete(name));
  }
}

/** A signal given to the SDK would also cut off the polling, which may rightly take longer. */
function abortable<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return Promise.race([work, once(signal, "abort").then(() => Promise.reject(signal.reason))]);
}
