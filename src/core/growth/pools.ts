import type { NodeView } from "../model/cluster.ts";

export interface PoolMachine {
  /** The same as `Pools.machineIdOf` gives for its Node. */
  id: string;
  createdAtMs: number | undefined;
  /** The cloud's own word that it will never work. */
  failure: string | undefined;
  /** What the cloud says is amiss with a machine that runs, and may yet join. */
  complaint?: string | undefined;
}

/** An Auto Scaling group, or an AKS node pool with its scale set. */
export interface Pool {
  name: string;
  /** A pool that does not exist yet has size zero. */
  size: number;
  /** The size that the cloud still has on record after a removal, where it keeps one apart. */
  recordedSize?: number | undefined;
  max: number;
  /** Its size is someone else's to set. */
  autoscaled: boolean;
  /** Why it can take no change just now. */
  busy: string | undefined;
  /** Without those that are on their way out. */
  machines: readonly PoolMachine[];
  /** The cloud's last reason for not delivering a machine. */
  trouble: string | undefined;
}

export interface PoolReading {
  pools: readonly Pool[];
  /** The cloud asked us to slow down since the last reading, even if a retry then got through. */
  wasThrottled: boolean;
}

/** All that growing needs of a cloud. */
export interface Pools {
  /** Whether `remove` lowers a pool's size, so that `restore` has to follow. */
  shrinksOnRemoval: boolean;
  machineIdOf(node: NodeView): string | undefined;
  read(): Promise<PoolReading>;
  /** Creates the pool if need be. */
  resize(poolName: string, size: number): Promise<void>;
  restore(poolName: string, size: number): Promise<void>;
  remove(poolName: string, machineIds: readonly string[]): Promise<void>;
}
