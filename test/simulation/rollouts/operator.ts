import { setMaxListeners } from "node:events";
import { AutoScalingApi } from "../../../src/aws/auto-scaling.ts";
import { AwsOperations } from "../../../src/aws/operations.ts";
import { type Flags, readFlags } from "../../../src/commands/cli/flags.ts";
import { CUTOVER_FLAGS, REFRESH_FLAGS, ROTATE_FLAGS } from "../../../src/commands/cli/operator-flags.ts";
import { proposeCutover } from "../../../src/commands/cutover.ts";
import { refreshProposer } from "../../../src/commands/refresh.ts";
import { conduct, type Proposer } from "../../../src/commands/rollout/conduct.ts";
import { proposeRotation } from "../../../src/commands/rotate.ts";
import { clusterTag } from "../../../src/core/ownership.ts";
import { balancerPort } from "../world/balancer-port.ts";
import { HOUR, SECOND } from "../world/clock.ts";
import { clusterPort } from "../world/cluster-port.ts";
import { fleetPort } from "../world/fleet-port.ts";
import { CLUSTER_NAME, isEffect, type Replica } from "../world/replica.ts";
import type { World } from "../world/world.ts";

const LATENCY_MS = 10;

/** Flags as they are typed, keyed in camel case. */
type Typed = Record<string, string>;
export type Command = { propose: Proposer<never>; table: Flags; typed: Typed };

export const refresh = (groups: string[], typed: Typed = {}): Command => ({
  propose: refreshProposer(groups),
  table: REFRESH_FLAGS,
  typed,
});
export const rotate = (typed: Typed): Command => ({ propose: proposeRotation, table: ROTATE_FLAGS, typed });
export const cutover = (typed: Typed = {}): Command => ({
  propose: proposeCutover,
  table: CUTOVER_FLAGS,
  typed: { from: "blue", to: "green", ...typed },
});
export const aborting = (command: Command): Command => ({ ...command, typed: { ...command.typed, abort: "true" } });

/** One run of a rollout command with `--yes`, on the world's clock. It dies as its `lastWrite` takes effect. */
export class Operator {
  readonly world: World;
  readonly writes: string[] = [];
  isDead = false;
  /** The JSON document, or the error that the command ended with. */
  // biome-ignore lint/suspicious/noExplicitAny: whatever the command printed
  ending: any;
  readonly clock = {
    now: () => this.world.clock.now(),
    after: (delayMs: number, task: () => void) => this.world.clock.after(delayMs, () => this.isDead || task()),
  };
  readonly #lastWrite: number;

  constructor(world: World, command: Command, lastWrite = Infinity) {
    this.world = world;
    this.#lastWrite = lastWrite;
    void this.#run(command)
      .catch((error: Error) => {
        this.ending = { result: "error", reason: error.message };
      })
      .finally(() => {
        this.isDead = true;
      });
  }

  call(_service: string, action: string, _input: object, serve: () => unknown) {
    return new Promise((resolve, reject) => {
      this.clock.after(LATENCY_MS, () => {
        try {
          const reply = serve();
          if (isEffect(action) && this.writes.push(action) === this.#lastWrite) this.isDead = true;
          this.clock.after(LATENCY_MS, () => resolve(reply));
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  async ended() {
    await pass(this.world, 3 * HOUR, () => this.isDead);
    return this.ending;
  }

  #run({ propose, table, typed }: Command) {
    const self = this as unknown as Replica;
    const method = (name: string) => (input: object) => {
      const action = name[0].toUpperCase() + name.slice(1);
      return this.call("aws", action, input, () => this.world.cloud.apply("autoscaling", action, input));
    };
    const client = new Proxy({}, { get: (_, name: string) => method(name) });
    const call = (_action: string, send: (client: object) => unknown) => send(client);
    const cluster = clusterPort(self);
    const { signal } = new AbortController();
    setMaxListeners(0, signal);
    const site = {
      cluster,
      signal,
      clock: this.clock,
      fleet: fleetPort(self),
      balancers: balancerPort(self),
      operations: new AwsOperations({ call, pages: AutoScalingApi.prototype.pages } as never),
      ownership: { tag: clusterTag(CLUSTER_NAME), hookNames: ["lastcall-drain"] },
      lease: this.world.api.leases.get("lastcall"),
      rereadLease: cluster.readLease,
      report: () => {},
    };
    const result = (document: object) => {
      this.ending = document;
    };
    const terminal = { say: () => {}, confirm: async () => true, result };
    return conduct(propose, readFlags(table, typed, {}) as never, site as never, terminal as never);
  }
}

/** Lets time pass, or less of it if the condition comes true. */
export async function pass(world: World, durationMs: number, until = () => false) {
  const endMs = world.clock.now() + durationMs;
  while (world.clock.now() < endMs && !until()) await world.clock.advance(SECOND);
}

export const run = (world: World, command: Command) => new Operator(world, command).ended();
