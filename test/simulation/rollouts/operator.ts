import { setMaxListeners } from "node:events";
import { AutoScalingApi } from "../../../src/aws/auto-scaling.ts";
import { AwsOperations } from "../../../src/aws/operations.ts";
import { type Flags, readFlags } from "../../../src/commands/cli/flags.ts";
import { CUTOVER_FLAGS, REFRESH_FLAGS, ROTATE_FLAGS } from "../../../src/commands/cli/operator-flags.ts";
import { ENROLL_FLAGS } from "../../../src/commands/cli/setup-flags.ts";
import { proposeCutover } from "../../../src/commands/cutover.ts";
import { runEnrolment } from "../../../src/commands/enroll.ts";
import { refreshProposer } from "../../../src/commands/refresh.ts";
import { type Proposer, runRollout } from "../../../src/commands/rollout/run-rollout.ts";
import { rotationProposer } from "../../../src/commands/rotate.ts";
import type { Service } from "../../../src/core/model/errors.ts";
import { clusterTag, DRAIN_HOOK_NAME, READY_HOOK_NAME } from "../../../src/core/model/ownership.ts";
import { ServerClock } from "../../../src/runtime/server-clock.ts";
import type { Simulation } from "../simulation.ts";
import { balancerPort } from "../world/balancer-port.ts";
import { HOUR, SECOND } from "../world/clock.ts";
import { clusterPort } from "../world/cluster-port.ts";
import { ec2Of, fleetPort } from "../world/fleet-port.ts";
import { QUEUE_ARN } from "../world/queue.ts";
import { CLUSTER_NAME, isEffect, Replica } from "../world/replica.ts";
import type { World } from "../world/world.ts";

/** A world whose time passes under the checker. */
export type CheckedWorld = World & { simulation: Simulation };

/** Flags as they are typed, keyed in camel case. */
type Typed = Record<string, string>;
type Start = (flags: never, session: never, terminal: never) => Promise<unknown>;
export type Command = { start: Start; table: Flags; typed: Typed };

const rollout =
  (propose: Proposer<never>): Start =>
  (flags, session, terminal) =>
    runRollout(propose, flags, session, terminal);

export const refresh = (groups: string[], typed: Typed = {}): Command => ({
  start: rollout(refreshProposer(groups)),
  table: REFRESH_FLAGS,
  typed,
});
export const rotate = (typed: Typed, nodes: string[] = []): Command => ({
  start: rollout(rotationProposer(nodes)),
  table: ROTATE_FLAGS,
  typed,
});
export const cutover = (typed: Typed = {}): Command => ({
  start: rollout(proposeCutover),
  table: CUTOVER_FLAGS,
  typed: { from: "blue", to: "green", ...typed },
});
export const enroll = (groups: string[], typed: Typed = {}): Command => ({
  start: (flags, session, terminal) => runEnrolment(groups, flags, session, terminal),
  table: ENROLL_FLAGS,
  typed,
});
export const aborting = (command: Command): Command => ({ ...command, typed: { ...command.typed, abort: "true" } });

/** One run of a command with `--yes`, on the world's clock. It dies as its `lastWrite` takes effect. */
export class Operator {
  readonly name = "command";
  readonly world: World;
  readonly writes: string[] = [];
  isDead = false;
  /** The JSON document, or the error that the command ended with. */
  // biome-ignore lint/suspicious/noExplicitAny: whatever the command printed
  ending: any;
  readonly ownClock = {
    now: () => this.world.clock.now(),
    after: (delayMs: number, task: () => void) => this.world.clock.after(delayMs, () => this.isDead || task()),
  };
  readonly clock = new ServerClock(this.ownClock);
  readonly #lastWrite: number;

  constructor(world: World, command: Command, lastWrite = Infinity) {
    this.world = world;
    this.#lastWrite = lastWrite;
    void this.#run(command)
      .catch((error: Error) => {
        // A bug is left unhandled, for the checker to see.
        if (error instanceof TypeError || error instanceof RangeError) throw error;
        this.ending = { result: "error", reason: error.message };
      })
      .finally(() => {
        this.isDead = true;
      });
  }

  get state() {
    return this.isDead ? "dead" : "running";
  }

  kill() {
    this.isDead = true;
  }

  /** Over the same network as a replica's calls, so they meet the same faults and the same checker. */
  call(service: Service, action: string, input: object, serve: () => unknown) {
    return Replica.prototype.call.call(this, service, action, input, () => {
      const reply = serve();
      if (isEffect(action) && this.writes.push(action) === this.#lastWrite) this.kill();
      return reply;
    });
  }

  async ended() {
    await pass(this.world as CheckedWorld, 3 * HOUR, () => this.isDead);
    return this.ending;
  }

  #run({ start, table, typed }: Command) {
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
    const session = {
      cluster,
      clusterName: CLUSTER_NAME,
      signal,
      clock: this.clock,
      fleet: fleetPort(self),
      balancers: balancerPort(self),
      operations: new AwsOperations({ call, pages: AutoScalingApi.prototype.pages } as never, ec2Of(self)),
      ownership: { tag: clusterTag(CLUSTER_NAME), hookNames: [DRAIN_HOOK_NAME, READY_HOOK_NAME], queueArn: QUEUE_ARN },
      lease: this.world.api.leases.get("lastcall"),
      rereadLease: cluster.readLease,
      report: () => {},
    };
    const result = (document: object) => {
      this.ending = document;
    };
    const terminal = { say: () => {}, confirm: async () => true, result };
    return start(readFlags(table, typed, {}) as never, session as never, terminal as never);
  }
}

/** Lets time pass, or less of it if the condition comes true. Rejects with a `Breach` if a promise is broken. */
export function pass({ simulation }: CheckedWorld, durationMs: number, until = () => false) {
  return simulation.pass(durationMs, until, SECOND);
}

export const run = (world: CheckedWorld, command: Command) => new Operator(world, command).ended();
