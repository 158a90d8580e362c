import { reportFailure, scoped } from "../cache/loop.ts";
import { Nodes } from "../cache/nodes.ts";
import { activePauses, CONTROLS } from "../core/controls/controls.ts";
import type { Phase } from "../core/drain/record.ts";
import type { Role } from "../core/leader/election.ts";
import type { Blocker } from "../core/model/blockers.ts";
import type { BudgetView, PodView } from "../core/model/cluster.ts";
import type { Reporter } from "../core/model/reports.ts";
import { skewWarning } from "../core/model/skew.ts";
import { earliest } from "../core/model/time.ts";
import { type FailureSummary, summaryOf } from "../core/verdict/advice.ts";
import { needsPerson, rolloutStoppedBy } from "../core/verdict/brake.ts";
import type { Context } from "./context.ts";
import { rememberControlPlane } from "./drain/control-plane-groups.ts";
import { Departures } from "./drain/departures.ts";
import { shieldPausedNodes } from "./drain/pause-shields.ts";
import { Traffic } from "./drain/traffic.ts";
import { HistoryRecorder } from "./history/recorder.ts";
import { Coverage } from "./hooks/coverage.ts";
import { Enroller } from "./hooks/enroller.ts";
import { keepHooksAlive } from "./hooks/heartbeats.ts";
import { keepHooksDated } from "./hooks/hook-dates.ts";
import { Inventory } from "./hooks/inventory.ts";
import { takeMessages } from "./hooks/messages.ts";
import { OpenHooks } from "./hooks/open-hooks.ts";
import { keepSweeping } from "./hooks/sweep.ts";
import { Launches } from "./launch/launches.ts";
import { identifyNewNodes } from "./launch/new-nodes.ts";
import { leaderCache } from "./leader/cache.ts";
import type { LeaderDeps } from "./leader/deps.ts";
import { campaign } from "./leader/leadership.ts";
import { LeaseState } from "./leader/lease-state.ts";
import { OwnPod } from "./leader/own-pod.ts";
import { Removal } from "./leader/removal.ts";
import { guardWrites } from "./ownership-guard.ts";
import { Replacements } from "./replacement/replacements.ts";
import { ActiveRollouts } from "./rollout/active-rollouts.ts";
import { OutdatedMarks } from "./rollout/outdated-marks.ts";
import { followRequests } from "./rollout/requests.ts";
import { announcePauses } from "./telemetry/pauses.ts";
import { Steering } from "./verdict/steering.ts";
import { Verdicts } from "./verdict/verdicts.ts";

export interface Snapshot {
  role: Role | undefined;
  knowsNodes: boolean;
  openHooks: number;
  unclaimedHooks: number;
  unprotectedGroups: number;
  launches: number;
  /** Since when the oldest pause in force has lasted. */
  pausedSinceMs?: number;
  /** Those that wait for a person. */
  brakes?: FailureSummary[];
  dueNodes?: number;
  departures: { phase: Phase; blockers: readonly Blocker[]; deadlineAtMs: number | undefined }[];
}

/** The loops that keep hooks alive. Every role but standby runs them. */
interface HeartbeatLoops extends Pick<LeaderDeps, "inventory" | "hooks" | "fleet"> {
  coverage: Coverage;
  stop(): void;
}

/** The loops that change the cluster. They begin from nothing each time the Lease is gained. */
interface LeaderLoops {
  departures: Departures;
  launches: Launches;
  verdicts: Verdicts;
  enroller: Enroller;
  history: HistoryRecorder;
  replacements: Replacements;
  stop(): void;
}

/** The whole controller, over whatever ports and clock it is given. */
export class Controller {
  /** Resolves after the signal aborts and the Lease has been given up. */
  readonly stopped: Promise<void>;

  readonly #context: Context;
  readonly #nodes: Nodes;
  readonly #ownPod: OwnPod;
  readonly #lease = new LeaseState();
  #role: Role | undefined;
  #heartbeatLoops: HeartbeatLoops | undefined;
  #leaderLoops: LeaderLoops | undefined;

  constructor(context: Context) {
    this.#context = context;
    this.#nodes = new Nodes(context);
    this.#ownPod = new OwnPod(this.#nodes, context);
    this.#warnOfSkew();
    context.clock.stepped.add(() => this.#startOver(), context.signal);
    this.stopped = campaign(
      {
        onRole: (role) => this.#assume(role),
        isLeaving: () => this.#ownPod.isLeaving(),
        cutOffSinceMs: () => this.#heartbeatLoops?.inventory.cutOffSinceMs,
        hasSuccessor: () => this.#ownPod.hasSuccessor(),
      },
      this.#lease,
      context,
    ).then(() => this.#windUp());
  }

  snapshot(): Snapshot {
    const pauses = this.#leaderLoops ? activePauses(this.#lease.get(CONTROLS), this.#context.clock.now()) : [];
    const verdicts = this.#leaderLoops?.verdicts;
    return {
      role: this.#role,
      knowsNodes: this.#nodes.known,
      openHooks: this.#heartbeatLoops?.hooks.all().filter(({ state }) => state === "open").length ?? 0,
      unclaimedHooks: this.#heartbeatLoops?.coverage.unclaimedHooks ?? 0,
      unprotectedGroups: this.#heartbeatLoops?.coverage.unprotected().length ?? 0,
      launches: this.#leaderLoops?.launches.count ?? 0,
      pausedSinceMs: earliest(pauses.map(({ at }) => at)),
      dueNodes: this.#leaderLoops?.replacements.dueCount ?? 0,
      brakes:
        verdicts?.brakes.all
          .filter(needsPerson)
          .map((brake) => summaryOf(brake, rolloutStoppedBy(brake, verdicts.rollouts.current())?.cause)) ?? [],
      departures: (this.#leaderLoops?.departures.all() ?? []).map(({ status: { phase, blockers, trigger } }) => ({
        phase,
        blockers,
        deadlineAtMs: trigger.deadline?.atMs,
      })),
    };
  }

  async #windUp(): Promise<void> {
    if (this.#leaderLoops === undefined) return;
    const { history, enroller } = this.#leaderLoops;
    await Promise.all([
      // What is lost here, the next leader finds on the Nodes that still linger.
      history.flush().catch(() => undefined),
      this.#ownPod.isUninstalled().then((isUninstalled) => (isUninstalled ? enroller.cutHooksShort() : undefined)),
    ]);
  }

  #warnOfSkew(): void {
    const text = skewWarning(this.#context.clock.skewMs);
    if (text !== undefined) this.#context.report({ event: "ClockSkew", text: `${text}; check NTP on both` });
  }

  /** The loops hold times from before the clock was corrected, and can find all that they know again. */
  #startOver(): void {
    const role = this.#role;
    this.#warnOfSkew();
    this.#heartbeatLoops?.stop();
    this.#heartbeatLoops = undefined;
    this.#role = undefined;
    if (role !== undefined) this.#assume(role);
  }

  #assume(role: Role): void {
    if (role === this.#role) return;
    const { report } = this.#context;
    this.#role = role;
    this.#leaderLoops?.stop();
    this.#leaderLoops = undefined;
    this.#lease.dropUnsaved();
    if (role === "standby") {
      this.#heartbeatLoops?.stop();
      this.#heartbeatLoops = undefined;
      report({ event: "StandingBy", text: "another replica holds the Lease" });
      return;
    }
    // A caretaker's last sweep may be half a minute old.
    if (role === "leader")
      this.#heartbeatLoops?.inventory.sweep().catch((error: unknown) => reportFailure(this.#context, error, 1));
    this.#heartbeatLoops ??= this.#startHeartbeatLoops();
    if (role === "caretaker") {
      report({
        event: "StandingBy",
        text: "no replica is known to hold the Lease, so this one sends the lifecycle hook heartbeats",
      });
      return;
    }
    report({ event: "Leading", text: "this replica holds the Lease" });
    this.#leaderLoops = this.#startLeaderLoops(this.#heartbeatLoops);
  }

  #startHeartbeatLoops(): HeartbeatLoops {
    const { context: unguarded, stop } = scoped(this.#context);
    const inventory = new Inventory(unguarded);
    const context = { ...unguarded, fleet: guardWrites(unguarded.fleet, inventory) };
    const hooks = new OpenHooks(inventory, context);
    keepHooksAlive(hooks, inventory, context);
    keepHooksDated(hooks, context);
    void keepSweeping(inventory, context);
    return { inventory, hooks, fleet: context.fleet, coverage: new Coverage(inventory, this.#nodes, context), stop };
  }

  #startLeaderLoops({ inventory, hooks, fleet }: HeartbeatLoops): LeaderLoops {
    const { context, stop } = scoped({ ...this.#context, fleet });
    const traffic = new Traffic(this.#nodes, context);
    const cache = leaderCache(this.#nodes, traffic, context);
    const history = new HistoryRecorder({ ...context, nodes: this.#nodes, inventory });
    const report: Reporter = (told) => {
      history.noteReport(told);
      if (told.blocker === "local-data") steering.soon();
      context.report(told);
    };
    const deps: LeaderDeps = {
      ...context,
      ...{
        nodes: this.#nodes,
        ownPod: this.#ownPod,
        lease: this.#lease,
        removal: new Removal(inventory, this.#lease, context),
      },
      ...{ inventory, hooks, traffic, cache, history, report },
    };
    const budgetsOf = (pod: PodView): BudgetView[] | undefined =>
      departures.budgets.known ? departures.budgets.of(pod) : undefined;
    const verdicts: Verdicts = new Verdicts(budgetsOf, deps);
    const outdated = new OutdatedMarks(new ActiveRollouts(verdicts, deps), deps);
    const departures: Departures = new Departures(deps, { verdicts, outdated });
    const steering = new Steering(verdicts, departures, deps);
    identifyNewNodes(deps);
    rememberControlPlane(deps);
    followRequests(deps);
    announcePauses(deps);
    shieldPausedNodes(deps);
    const replacements = new Replacements(verdicts, departures.budgets, deps);
    takeMessages(departures, deps);
    return {
      departures,
      verdicts,
      history,
      enroller: new Enroller(deps),
      replacements,
      launches: new Launches(deps),
      stop,
    };
  }
}
