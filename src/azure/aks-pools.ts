import type { VirtualMachineScaleSet } from "@azure/arm-compute";
import type { AgentPool } from "@azure/arm-containerservice";
import type { Pool, PoolReading, Pools } from "../core/growth/pools.ts";
import type { NodeView } from "../core/model/cluster.ts";
import { UserError } from "../core/model/errors.ts";
import { plainText } from "../core/model/text.ts";
import { AzureClients } from "./clients.ts";
import { isParked, machineId, machineIdOfProvider, machinesOf } from "./machines.ts";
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
  size: number;
  /** By machine id, the names that AKS knows them by. */
  machineNames: ReadonlyMap<string, string>;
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

/** An AKS cluster's node pools. Every change goes through AKS, which supports no other. Their scale sets are only read. */
export class AksPools implements Pools {
  readonly shrinksOnRemoval = true;
  /** Known after the first reading. */
  nodeResourceGroup = "";
  /** The names of all of the cluster's pools, likewise. */
  existing: readonly string[] = [];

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
    this.existing = agentPools.flatMap((pool) => pool.name ?? []);
    const pools: Pool[] = [];
    for (const name of poolNames) {
      const agentPool = agentPools.find((pool) => pool.name === name);
      if (agentPool) refuseUngrowable(agentPool);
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

  resize(name: string, wantedSize: number): Promise<void> {
    const { resourceGroup, clusterName } = this.#options;
    const { agentPool, size = 0 } = this.#known.get(name) ?? {};
    // AKS would see nothing to do, so its count is first brought down to the truth. The planner then asks again.
    const count = agentPool?.count === wantedSize ? size : wantedSize;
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
    return this.resize(name, size);
  }

  remove(name: string, machineIds: readonly string[]): Promise<void> {
    const { resourceGroup, clusterName } = this.#options;
    const machineNames = machineIds.flatMap((id) => this.#known.get(name)?.machineNames.get(id) ?? []);
    return this.#operations.begin(name, `delete machines of ${name}`, (options) =>
      this.#clients.containers.agentPools.deleteMachines(resourceGroup, clusterName, name, { machineNames }, options),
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
    const capacity = set?.sku?.capacity;
    const size = capacity === undefined ? (agentPool?.count ?? 0) : capacity - vms.filter(isParked).length;
    const machineNames = new Map(
      vms.map(({ instanceId = "", osProfile }) => [
        machineId(this.nodeResourceGroup, setName ?? "", instanceId),
        osProfile?.computerName ?? "",
      ]),
    );
    if (agentPool === undefined) this.#known.delete(name);
    else this.#known.set(name, { agentPool, size, machineNames });
    return {
      name,
      size,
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
