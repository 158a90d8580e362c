import { EventEmitter } from "node:events";
import type { Clock } from "../aws/clock.ts";

export const SUBSCRIPTION = "00000000-0000-4000-8000-00000000000a";
export const RESOURCE_GROUP = "rg";
export const AKS_NAME = "prod";
export const NODE_RESOURCE_GROUP = "MC_rg_prod_eastus";

export const FAULTS = ["provisioning", "bootstrap", "extension", "never-joins", "never-ready"] as const;
export type Fault = (typeof FAULTS)[number];
/** What Azure may say of a machine that runs and joins all the same. */
export const BLEMISHES = ["failed-update", "extension-updating", "extension-failed", "bootstrap-failed"] as const;

export type Vm = {
  pool: string;
  instanceId: string;
  nodeName: string;
  providerId: string;
  createdAtMs: number;
  phase: "Creating" | "Created" | "Deleting";
  fault: Fault | undefined;
  blemish?: (typeof BLEMISHES)[number];
  isDeallocated?: boolean;
};

export type PoolSettings = { count: number; [setting: string]: unknown };

export type AgentPool = {
  name: string;
  /** As last put. Its count can differ from what the scale set holds. */
  settings: PoolSettings;
  state: string;
  version: number;
  set: { name: string; state: string; vms: Map<string, Vm>; nextId: number };
};

export type Operation = { status: "InProgress" | "Succeeded" | "Failed"; error?: { code: string; message: string } };

export class ArmError extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** Every `every`th machine fails, in each of the ways by turns. */
export function oneIn(every: number) {
  return (serial: number) => (serial % every === 0 ? FAULTS[(serial / every - 1) % FAULTS.length] : undefined);
}

/** One AKS cluster and its scale sets. It emits `booted` for a machine whose kubelet registers. */
export class Aks extends EventEmitter<{ booted: [Vm]; deleted: [Vm] }> {
  readonly clock: Clock;
  readonly pools = new Map<string, AgentPool>();
  readonly operations: Operation[] = [];
  readonly deleted: Vm[] = [];
  state = "Succeeded";
  power = "Running";
  createMs = 0;
  deleteMs = 0;
  /** Azure does not document whether `deleteMachines` lowers the pool's own count along with the scale set. */
  deletionLowersCount = true;
  /** Node resource group lockdown: the scale sets can be read, and not changed. */
  isLockedDown = false;
  /** The most machines. A request for more is refused at once. */
  quota = Infinity;
  /** While set, a request for more machines is accepted, adds none, and fails with this message. */
  allocationFailure: string | undefined;
  /** Asked for each machine that an operation creates, counting from 1. */
  faultOf: (serial: number) => Fault | undefined = () => undefined;
  #serial = 0;

  constructor(clock: Clock) {
    super();
    this.clock = clock;
  }

  /** A pool whose machines are up already. */
  addPool(name: string, count: number, settings: object = {}) {
    const pool = this.#newPool(name, { count, vmSize: "Standard_D4ds_v5", ...settings });
    return Array.from({ length: count }, () => this.#boot(this.#newVm(pool, undefined)));
  }

  pool(name: string) {
    const pool = this.pools.get(name);
    if (!pool) throw new ArmError(404, "NotFound", `Could not find the agent pool ${name}.`);
    return pool;
  }

  vmsOf = (name: string) => [...(this.pools.get(name)?.set.vms.values() ?? [])];

  putPool(name: string, settings: PoolSettings) {
    const existing = this.pools.get(name);
    if (!settings.vmSize) throw new ArmError(400, "InvalidParameter", "vmSize is required.");
    if (this.state !== "Succeeded") throw new ArmError(409, "OperationNotAllowed", `The cluster is ${this.state}.`);
    const parked = this.vmsOf(name).filter(({ isDeallocated }) => isDeallocated).length;
    this.#admit(existing, settings.count + parked);
    const pool = existing ?? this.#newPool(name, settings);
    // AKS compares the request with its own record, not with the scale set.
    const capacity = existing?.settings.count === settings.count ? pool.set.vms.size : settings.count + parked;
    Object.assign(pool, { settings, state: existing ? "Scaling" : "Creating", version: pool.version + 1 });
    return this.#scale(pool, capacity, (state) => {
      pool.state = state;
    });
  }

  setCapacity(pool: AgentPool, capacity: number) {
    this.#admit(pool, capacity);
    return this.#scale(pool, capacity);
  }

  deleteMachines(pool: AgentPool, machineNames: string[]) {
    const ids = machineNames.map((name) => this.vmsOf(pool.name).find((vm) => vm.nodeName === name)?.instanceId ?? "");
    const operation = this.deleteInstances(pool, ids);
    if (this.deletionLowersCount) pool.settings.count -= ids.length;
    pool.version++;
    return operation;
  }

  deleteInstances(pool: AgentPool, instanceIds: string[]) {
    this.#admit(pool, pool.set.vms.size);
    const vms = instanceIds.flatMap((id) => pool.set.vms.get(id) ?? []);
    if (vms.length < instanceIds.length) throw new ArmError(400, "InvalidParameter", "No such instance id.");
    for (const vm of vms) vm.phase = "Deleting";
    return this.#operate(pool, this.deleteMs, () => {
      for (const vm of vms) {
        pool.set.vms.delete(vm.instanceId);
        this.deleted.push(vm);
        this.emit("deleted", vm);
      }
      return undefined;
    });
  }

  #admit(pool: AgentPool | undefined, capacity: number) {
    if (pool?.set.state === "Updating") throw new ArmError(409, "OperationNotAllowed", "An operation is in progress.");
    const added = capacity - (pool?.set.vms.size ?? 0);
    if (added < 0) throw new ArmError(400, "NotSimulated", "The simulator does not scale in.");
    const total = this.pools.values().reduce((sum, { set }) => sum + set.vms.size, added);
    if (added > 0 && total > this.quota)
      throw new ArmError(409, "OperationNotAllowed", "The request would exceed the approved cores quota.");
  }

  #scale(pool: AgentPool, capacity: number, onEnd?: (state: string) => void) {
    const shortage = this.allocationFailure;
    const length = shortage ? 0 : capacity - pool.set.vms.size;
    const vms = Array.from({ length }, () => this.#newVm(pool, this.faultOf(++this.#serial)));
    return this.#operate(pool, this.createMs, () => {
      for (const vm of vms) this.#boot(vm);
      const hasFailures = vms.some(({ fault }) => fault === "provisioning" || fault === "bootstrap");
      onEnd?.(shortage || hasFailures ? "Failed" : "Succeeded");
      if (shortage) return { code: "AllocationFailed", message: shortage };
      return hasFailures ? { code: "VMProvisioningFailed", message: "Some instances failed." } : undefined;
    });
  }

  /** Returns the operation's number. */
  #operate({ set }: AgentPool, durationMs: number, finish: () => Operation["error"]) {
    const operation: Operation = { status: "InProgress" };
    set.state = "Updating";
    this.clock.after(durationMs, () => {
      operation.error = finish();
      operation.status = operation.error ? "Failed" : "Succeeded";
      set.state = operation.status;
    });
    return this.operations.push(operation) - 1;
  }

  #newPool(name: string, settings: PoolSettings) {
    const set = { name: `aks-${name}-12345678-vmss`, state: "Succeeded", vms: new Map(), nextId: 0 };
    const pool: AgentPool = { name, settings, set, state: "Succeeded", version: 0 };
    this.pools.set(name, pool);
    return pool;
  }

  #newVm({ name, set }: AgentPool, fault: Fault | undefined) {
    const instanceId = String(set.nextId++);
    // A provider id has the resource group in lower case, unlike Resource Manager's replies.
    const group = `/subscriptions/${SUBSCRIPTION}/resourceGroups/${NODE_RESOURCE_GROUP.toLowerCase()}`;
    const vm: Vm = {
      ...{ pool: name, instanceId, fault, phase: "Creating", createdAtMs: this.clock.now() },
      nodeName: `${name}-${instanceId}`,
      providerId: `azure://${group}/providers/Microsoft.Compute/virtualMachineScaleSets/${set.name}/virtualMachines/${instanceId}`,
    };
    set.vms.set(instanceId, vm);
    return vm;
  }

  #boot(vm: Vm) {
    vm.phase = "Created";
    if (vm.fault === undefined || vm.fault === "never-ready") this.emit("booted", vm);
    return vm;
  }
}
