import type { VirtualMachineScaleSet } from "@azure/arm-compute";
import type { AgentPool } from "@azure/arm-containerservice";
import type { NodeView } from "../core/cluster.ts";
import { UserError } from "../core/errors.ts";
import type { Pool, PoolReading, Pools } from "../core/growth/pools.ts";
import { plainText } from "../core/text.ts";
import { AzureClients } from "./clients.ts";
import { isParked, machineIdOfProvider, machinesOf } from "./machines.ts";
import { newPool, type PoolTemplate } from "./new-pool.ts";
import { PoolOperations } from "./operations.ts";

export const LARGEST_AKS_POOL = 1000;

export interface AksOptions {
  subscriptionId: string;
  resourceGroup: string;
  clusterName: string;
  endpoint: URL | undefined;
  poolNames: readonly string[];
  template: PoolTemplate;
}

interface Known {
  agentPool: AgentPool;
  set: VirtualMachineScaleSet | undefined;
  parked: number;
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

function refuseUngrowable({ name, powerState, typePropertiesType: type = "VirtualMachineScaleSets" }: AgentPool): void {
  if (powerState?.code === "Stopped") throw new UserError(`${name} is stopped; start it with az aks nodepool start`);
  if (type !== "VirtualMachineScaleSets")
    throw new UserError(`${name} is of type ${plainText(type)}, and only scale set pools can be grown; name another`);
}

/** An AKS cluster's node pools. Sizes go through AKS; repair goes to the scale sets behind them. */
export class AksPools implements Pools {
  readonly shrinksOnRemoval = true;
  /** Known after the first reading. */
  nodeResourceGroup = "";

  readonly #options: AksOptions;
  readonly #clients: AzureClients;
  readonly #known = new Map<string, Known>();
  readonly #operations: PoolOperations;

  constructor(options: AksOptions) {
    this.#options = options;
    this.#clients = new AzureClients(options.subscriptionId, options.endpoint);
    this.#operations = new PoolOperations(this.#clients);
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
    // First, so that the reads reflect every operation that is known to have ended.
    await this.#operations.poll();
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
      if (agentPool && poolNames.includes(name)) refuseUngrowable(agentPool);
      const set = sets.find(({ tags }) => (tags?.["aks-managed-poolName"] ?? tags?.poolName) === name);
      const pool = await this.#poolOf(name, agentPool, set);
      pools.push({
        ...pool,
        busy:
          clusterBusy ??
          pool.busy ??
          (this.#operations.isUnderWay(name) ? `an operation on ${name} is under way` : undefined),
      });
    }
    return { pools, wasThrottled: clients.takeThrottled() };
  }

  resize(name: string, count: number): Promise<void> {
    const { resourceGroup, clusterName } = this.#options;
    const { agentPool, set } = this.#known.get(name) ?? {};
    // AKS still believes in machines that an interrupted repair removed, and would see nothing to do.
    if (set !== undefined && (agentPool?.count ?? 0) >= count) return this.restore(name, count);
    const wanted = agentPool ? { ...agentPool, count } : newPool(this.#options.template, count);
    const guard = agentPool?.eTag ? { ifMatch: agentPool.eTag } : {};
    return this.#operations.begin(name, `resize node pool ${name}`, (options) =>
      this.#clients.containers.agentPools.createOrUpdate(resourceGroup, clusterName, name, wanted, {
        ...options,
        ...guard,
      }),
    );
  }

  restore(name: string, size: number): Promise<void> {
    const { set, parked = 0 } = this.#known.get(name) ?? {};
    const sku = { ...set?.sku, capacity: size + parked };
    return this.#operations.begin(name, `restore the capacity of ${name}`, (options) =>
      this.#clients.compute.virtualMachineScaleSets.update(this.nodeResourceGroup, set?.name ?? "", { sku }, options),
    );
  }

  remove(name: string, machineIds: readonly string[]): Promise<void> {
    const instanceIds = machineIds.map((id) => id.slice(id.lastIndexOf("/") + 1));
    return this.#operations.begin(name, `delete machines of ${name}`, (options) =>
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
      recordedSize: set && agentPool?.count,
      max: LARGEST_AKS_POOL,
      autoscaled: agentPool?.enableAutoScaling ?? false,
      busy:
        (agentPool && unsettled(`node pool ${name}`, agentPool.provisioningState)) ??
        (set && unsettled(`scale set ${setName}`, set.provisioningState, ["Succeeded", "Failed"])),
      machines: machinesOf(this.nodeResourceGroup, setName ?? "", vms),
      trouble: this.#operations.troubleOf(name) ?? agentPool?.status?.provisioningError?.message,
    };
  }
}
