import type { Blocker } from "../core/blockers.ts";
import type { Phase } from "../core/drain/record.ts";
import type { Role } from "../core/election.ts";
import { type Context, reportFailure, scoped } from "./context.ts";
import { unclaimedHooks } from "./coverage.ts";
import { Departures } from "./drain/departures.ts";
import { keepHooksAlive } from "./heartbeats.ts";
import { keepHooksDated } from "./hook-dates.ts";
import { takeMessages } from "./intake.ts";
import { Inventory } from "./inventory.ts";
import { JoinWatch } from "./join-watch.ts";
import { Launches } from "./launches.ts";
import { campaign } from "./leadership.ts";
import { identifyNewcomers } from "./newcomers.ts";
import { Nodes } from "./nodes.ts";
import { OnDemand } from "./on-demand.ts";
import { OpenHooks } from "./open-hooks.ts";
import { OwnPod } from "./own-pod.ts";
import { refreshOnDrift } from "./rollout/auto-refresh.ts";
import { OutdatedMarks } from "./rollout/outdated-marks.ts";
import { followRequests } from "./rollout/requests.ts";
import { Turnovers } from "./rollout/turnovers.ts";
import { keepSweeping } from "./sweep.ts";
import type { World } from "./world.ts";

export interface Snapshot {
  role: Role | undefined;
  knowsNodes: boolean;
  openHooks: number;
  unclaimedHooks: number;
  launches: number;
  departures: { phase: Phase; blockers: readonly Blocker[]; deadlineAtMs: number | undefined }[];
}

/** The loops that keep hooks alive. Every role but standby runs them. */
interface Duty extends Pick<World, "inventory" | "hooks"> {
  stop(): void;
}

/** The loops that change the cluster. They begin from nothing each time the Lease is gained. */
interface Term {
  departures: Departures;
  launches: Launches;
  stop(): void;
}

/** The whole controller, over whatever ports and clock it is given. */
export class Controller {
  /** Resolves after the signal aborts and the Lease has been given up. */
  readonly stopped: Promise<void>;

  readonly #context: Context;
  readonly #nodes: Nodes;
  readonly #ownPod: OwnPod;
  #role: Role | undefined;
  #duty: Duty | undefined;
  #term: Term | undefined;

  constructor(context: Context) {
    this.#context = context;
    this.#nodes = new Nodes(context);
    this.#ownPod = new OwnPod(this.#nodes, context);
    this.stopped = campaign(
      {
        onRole: (role) => this.#assume(role),
        isLeaving: () => this.#ownPod.isLeaving(),
        cutOffSinceMs: () => this.#duty?.inventory.cutOffSinceMs,
        hasSuccessor: () => this.#ownPod.hasSuccessor(),
      },
      context,
    );
  }

  snapshot(): Snapshot {
    return {
      role: this.#role,
      knowsNodes: this.#nodes.known,
      openHooks: this.#duty?.hooks.all().filter(({ state }) => state === "open").length ?? 0,
      unclaimedHooks: this.#duty ? unclaimedHooks(this.#duty.inventory).length : 0,
      launches: this.#term?.launches.count ?? 0,
      departures: (this.#term?.departures.all() ?? []).map(({ plan, reasons }) => ({
        phase: plan.phase,
        blockers: plan.blockers,
        deadlineAtMs: reasons.deadline?.atMs,
      })),
    };
  }

  #assume(role: Role): void {
    if (role === this.#role) return;
    const { report } = this.#context;
    this.#role = role;
    this.#term?.stop();
    this.#term = undefined;
    if (role === "standby") {
      this.#duty?.stop();
      this.#duty = undefined;
      report({ event: "StandingBy", text: "another replica holds the Lease" });
      return;
    }
    // A caretaker's last sweep may be half a minute old.
    if (role === "leader")
      this.#duty?.inventory.sweep().catch((error: unknown) => reportFailure(this.#context, error, 1));
    this.#duty ??= this.#startDuty();
    if (role === "caretaker") {
      report({ event: "StandingBy", text: "no replica is known to hold the Lease, so this one keeps the hooks alive" });
      return;
    }
    report({ event: "Leading", text: "this replica holds the Lease" });
    this.#term = this.#startTerm(this.#duty);
  }

  #startDuty(): Duty {
    const { context, stop } = scoped(this.#context);
    const inventory = new Inventory(context);
    const hooks = new OpenHooks(inventory, context);
    keepHooksAlive(hooks, inventory, context);
    keepHooksDated(hooks, context);
    void keepSweeping(inventory, context);
    return { inventory, hooks, stop };
  }

  #startTerm({ inventory, hooks }: Duty): Term {
    const { context, stop } = scoped(this.#context);
    const world: World = { ...context, nodes: this.#nodes, ownPod: this.#ownPod, inventory, hooks };
    const pendingPods = new OnDemand(context.cluster.pods({ on: "no-node" }), context);
    const turnovers = new Turnovers(world);
    const outdated = new OutdatedMarks(turnovers, pendingPods, world);
    const departures = new Departures(world, { joins: new JoinWatch(world), outdated, pendingPods });
    identifyNewcomers(world);
    followRequests(world);
    refreshOnDrift(turnovers, world);
    takeMessages(departures, world);
    return { departures, launches: new Launches(world), stop };
  }
}
