import { setMaxListeners } from "node:events";
import { Controller } from "../../../src/controller/controller.ts";
import { ApiError, type Service } from "../../../src/core/model/errors.ts";
import { clusterTag, DRAIN_HOOK_NAME, READY_HOOK_NAME } from "../../../src/core/model/ownership.ts";
import type { Clock } from "../../../src/runtime/clock.ts";
import { ServerClock } from "../../../src/runtime/server-clock.ts";
import { Watchdog } from "../../../src/runtime/watchdog.ts";
import { balancerPort } from "./balancer-port.ts";
import { SECOND } from "./clock.ts";
import { clusterPort } from "./cluster-port.ts";
import { fleetPort } from "./fleet-port.ts";
import { wholeSeconds } from "./pods.ts";
import { QUEUE_ARN } from "./queue.ts";
import { NAMESPACE } from "./workloads.ts";
import type { World } from "./world.ts";

export const CLUSTER_NAME = "c1";

/** A request, at the moment when the server takes it up. */
export interface Call {
  replica: Replica;
  action: string;
  // biome-ignore lint/suspicious/noExplicitAny: the action decides its shape
  input: any;
  atMs: number;
  /** Its place among the requests sent, which may arrive in another order. */
  serial: number;
}

let requestsSent = 0;

/** Whether a call changes anything, other than the Lease. */
export const isEffect = (action: string) => !/^(list|get|watch|Describe|Receive)|leases$/.test(action);

/** One lastcall process: the real controller, and its view of time and of the network. */
export class Replica {
  state: "running" | "stopping" | "dead" = "running";
  frozenUntilMs = 0;
  readonly freezes: { fromMs: number; untilMs: number }[] = [];
  readonly name: string;
  readonly podUid: string | undefined;
  readonly world: World;
  readonly controller: Controller;
  readonly watchdog: Watchdog;
  /** A dead process's timers never fire, and a frozen one's fire late. */
  readonly ownClock: Clock = {
    now: () => this.world.clock.now() + this.#skewMs,
    after: (delayMs, task) => {
      const { clock } = this.world;
      const fire = () => {
        if (this.state === "dead") return;
        if (clock.now() < this.frozenUntilMs) cancel = clock.after(this.frozenUntilMs - clock.now(), fire);
        else task();
      };
      let cancel = clock.after(delayMs, fire);
      return () => cancel();
    },
  };
  readonly clock = new ServerClock(this.ownClock);
  readonly #stop = new AbortController();
  readonly #skewMs: number;

  constructor(world: World, name: string, podUid?: string) {
    this.world = world;
    this.name = name;
    this.podUid = podUid;
    this.#skewMs = (world.setup.clockSkewMs ?? 0) * (-1) ** world.replicas.length;
    // `lastcall run` reads the Lease before it starts the controller.
    if (!world.faults.isCutOff(this)) {
      const [dateMs, nowMs] = [wholeSeconds(world.clock.now()), this.ownClock.now()];
      this.clock.observe({ dateMs, sentAtMs: nowMs, receivedAtMs: nowMs });
    }
    this.watchdog = new Watchdog(this.ownClock);
    setMaxListeners(0, this.#stop.signal);
    const ports = {
      queue: world.queue.portFor(this),
      fleet: fleetPort(this),
      balancers: balancerPort(this),
      cluster: clusterPort(this),
    };
    this.controller = new (world.setup.program ?? Controller)({
      ...(world.setup.tamper?.(ports, world) ?? ports),
      policy: world.policy,
      ownership: {
        tag: clusterTag(CLUSTER_NAME),
        tagIsExplicit: false,
        claimsEveryNode: world.setup.claimsEveryNode ?? false,
        hookNames: [DRAIN_HOOK_NAME, READY_HOOK_NAME],
        queueArn: QUEUE_ARN,
      },
      identity: { replicaId: name, pod: podUid === undefined ? undefined : { namespace: NAMESPACE, name } },
      clock: this.clock,
      watchdog: this.watchdog,
      signal: this.#stop.signal,
      report: (report) => this.state !== "dead" && world.emit("report", report, this),
    });
  }

  /** SIGTERM. */
  stop() {
    if (this.state !== "running") return;
    this.state = "stopping";
    this.#stop.abort();
    void this.controller.stopped.then(() => this.kill());
    this.world.emit("replicas");
  }

  /** SIGKILL. Requests that it had already sent still arrive. */
  kill() {
    if (this.state === "dead") return;
    this.state = "dead";
    this.world.emit("replicas");
  }

  /** Carries one request to a server and its reply back, through whatever is wrong with the network. */
  call<Reply>(service: Service, action: string, input: object, serve: () => Reply): Promise<Reply> {
    const { world } = this;
    const timeoutMs = (action.endsWith("leases") ? 4 : service === "aws" ? 10 : 20) * SECOND;
    const latencyMs = () => world.random.between(2, world.setup.latencyMs ?? 20);
    const sentAtMs = this.ownClock.now();
    const serial = ++requestsSent;
    return new Promise((resolve, reject) => {
      if (this.state === "dead") return;
      world.clock.after(latencyMs(), () => {
        const call = { replica: this, action, input, serial, atMs: world.clock.now() };
        const fault = world.faults.strike(service, call);
        world.emit("attempt", call);
        const fail = (afterMs: number) => {
          const kind = fault === "throttle" ? "throttled" : "unavailable";
          const error = new ApiError({ service, action, kind, code: String(fault) }, String(fault));
          this.clock.after(afterMs, () => reject(error));
        };
        if (fault !== undefined && fault !== "lose-reply") return fail(fault === "hang" ? timeoutMs : latencyMs());
        world.emit("call", call);
        try {
          const reply = serve();
          const deliver = () => {
            const reading = { dateMs: wholeSeconds(call.atMs), sentAtMs, receivedAtMs: this.ownClock.now() };
            if (service === "kubernetes") this.clock.observe(reading);
            resolve(reply);
          };
          if (fault === undefined) this.clock.after(latencyMs(), deliver);
          else fail(world.random.chance(0.5) ? timeoutMs : latencyMs());
        } catch (error) {
          this.clock.after(latencyMs(), () => reject(error));
        }
        if (isEffect(action)) world.faults.afterEffect(this);
      });
    });
  }
}
