import type { Pool, PoolReading, Pools } from "../core/growth/pools.ts";
import type { NodeView } from "../core/model/cluster.ts";
import { failureOf, UserError } from "../core/model/errors.ts";
import { type GroupListing, isStaying } from "../core/model/fleet.ts";
import type { Operations } from "../core/model/operator-ports.ts";
import type { Fleet } from "../core/model/ports.ts";

/** One page. An older instance is timed from when it was first seen. */
const MOST_ACTIVITIES = 100;

/** Auto Scaling groups as pools. A group launches a replacement by itself, so no capacity is ever owed. */
export class GroupPools implements Pools {
  readonly shrinksOnRemoval = false;
  readonly #names: readonly string[];
  readonly #raisesMax: boolean;
  readonly #fleet: Fleet;
  readonly #operations: Operations;
  readonly #last = new Map<string, Pool>();

  constructor(
    names: readonly string[],
    raisesMax: boolean,
    { fleet, operations }: { fleet: Fleet; operations: Operations },
  ) {
    this.#names = names;
    this.#raisesMax = raisesMax;
    this.#fleet = fleet;
    this.#operations = operations;
  }

  machineIdOf(node: NodeView): string | undefined {
    return node.instanceId;
  }

  async read(): Promise<PoolReading> {
    const listings = await this.#operations.listings(this.#names);
    const pools: Pool[] = [];
    for (const name of this.#names) {
      const listing = listings.find(({ group }) => group.name === name);
      if (listing === undefined) throw new UserError(`the ASG ${name} no longer exists`);
      pools.push(await this.#poolOf(listing));
    }
    for (const pool of pools) this.#last.set(pool.name, pool);
    return { pools, wasThrottled: false };
  }

  resize(name: string, desired: number): Promise<void> {
    const raises = this.#raisesMax && desired > (this.#last.get(name)?.max ?? Infinity);
    return this.#operations.resize(name, raises ? { desired, max: desired } : { desired });
  }

  restore(name: string, size: number): Promise<void> {
    return this.resize(name, size);
  }

  async remove(_: string, instanceIds: readonly string[]): Promise<void> {
    for (const id of instanceIds) {
      // The group or the controller may have given up on it first. If not, the next look finds it again.
      await this.#fleet.terminate(id, "replace").catch((error: unknown) => {
        if (failureOf(error)?.kind !== "rejected") throw error;
      });
    }
  }

  async #poolOf({ group, instances }: GroupListing): Promise<Pool> {
    const last = this.#last.get(group.name);
    const createdAtMs = new Map(last?.machines.map((machine) => [machine.id, machine.createdAtMs]));
    const staying = instances.filter(isStaying);
    const hasNews =
      last === undefined || staying.length < group.desired || staying.some(({ id }) => !createdAtMs.has(id));
    let trouble = hasNews ? undefined : last.trouble;
    let count = 0;
    let hasLaunchedSince = false;
    for await (const { transition, instanceId, startedAtMs, status, message } of hasNews
      ? this.#fleet.activities(group.name)
      : []) {
      if (transition === "launch" && instanceId !== undefined)
        createdAtMs.set(instanceId, createdAtMs.get(instanceId) ?? startedAtMs);
      hasLaunchedSince ||= transition === "launch" && status === "succeeded";
      if (transition === "launch" && !hasLaunchedSince && (status === "failed" || status === "cancelled"))
        trouble ??= message;
      if (++count === MOST_ACTIVITIES) break;
    }
    return {
      ...{ name: group.name, size: group.desired, max: group.max, autoscaled: false, busy: undefined },
      trouble: group.suspended.includes("Launch") ? "its Launch process is suspended" : trouble,
      machines: staying.map(({ id }) => ({ id, createdAtMs: createdAtMs.get(id), failure: undefined })),
    };
  }
}
