import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { PHASES } from "../../core/drain/record.ts";
import { BLOCKER_KINDS } from "../../core/model/blockers.ts";
import type { Failure, Service } from "../../core/model/errors.ts";
import { EVENTS, EXCEPTIONS, HOLD_EXCEPTIONS, type Report } from "../../core/model/reports.ts";
import { earliest, SECOND_MS } from "../../core/model/time.ts";
import type { Snapshot } from "../controller.ts";

const DRAIN_BUCKETS_SECONDS = [5, 15, 30, 60, 120, 300, 600, 1800, 3600, 14_400, 86_400];
const MOST_HELD_APPS = 20;

/** No label names a node or a pod, and a group only under the brake, so the number of series stays small however the fleet churns. */
export class Metrics {
  readonly registry = new Registry();

  readonly #events = this.#counter("events_total", "Things that lastcall logged, by event", ["event"]);
  readonly #heartbeats = this.#counter("heartbeats_total", "Heartbeats that AWS accepted");
  readonly #forced = this.#counter(
    "forced_deletions_total",
    "Pods deleted ahead of a power cut because their eviction was refused",
  );
  readonly #exceptions = this.#counter(
    "release_exceptions_total",
    "Pods still on a node when its lifecycle hook was completed",
    ["exception"],
  );
  readonly #lifted = this.#counter(
    "lifted_holds_total",
    "Holds on an app, its data or its work that an exception ended",
    ["exception"],
  );
  readonly #held = this.#gauge(
    "held_app_seconds_left",
    "Time to the deadline, for each of up to 20 apps that hold a node and need a person",
    ["app", "blocker"],
  );
  readonly #calls = this.#counter("api_calls_total", "Calls to AWS and Kubernetes", ["service", "action"]);
  readonly #errors = this.#counter("api_errors_total", "Calls that failed", ["service", "action", "kind"]);
  readonly #leader = this.#gauge("leader", "1 on the replica that holds the Lease");
  readonly #hooks = this.#gauge("open_hooks", "Lifecycle actions that this replica keeps alive");
  readonly #unclaimed = this.#gauge("unclaimed_hooks", "Terminate hooks on tagged ASGs that have no lastcall hook");
  readonly #unprotected = this.#gauge("unprotected_groups", "ASGs whose nodes would be terminated with no drain");
  readonly #joining = this.#gauge("joining_instances", "Instances held by a launch hook");
  readonly #paused = this.#gauge("paused_seconds", "How long the oldest pause in force has lasted, or 0");
  readonly #brakes = this.#gauge("brakes", "ASGs whose new nodes break applications, and that wait for a person");
  readonly #brakeInfo = this.#gauge("brake_info", "1 for each of those, with its old and new builds and the way back", [
    "group",
    "from",
    "to",
    "next",
  ]);
  readonly #due = this.#gauge("due_nodes", "Nodes that the replacement policy wants replaced, and has not started on");
  readonly #nodes = this.#gauge("nodes", "Leaving nodes, by phase", ["phase"]);
  readonly #blocked = this.#gauge("blocked_nodes", "Leaving nodes that wait, by blocker", ["blocker"]);
  readonly #deadline = this.#gauge(
    "time_to_deadline_seconds",
    "Time to the nearest deadline of a node that is still draining",
  );
  readonly #duration = new Histogram({
    name: "lastcall_drain_duration_seconds",
    help: "From a terminate hook's opening to its completion",
    buckets: DRAIN_BUCKETS_SECONDS,
    registers: [this.registry],
  });

  constructor() {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 50 });
    // An alert on increase() misses a series' first event unless the series starts at zero.
    for (const event of Object.keys(EVENTS)) this.#events.inc({ event }, 0);
    for (const exception of EXCEPTIONS) this.#exceptions.inc({ exception }, 0);
    for (const exception of HOLD_EXCEPTIONS) this.#lifted.inc({ exception }, 0);
  }

  record({ event, exception, elapsedMs }: Report): void {
    this.#events.inc({ event });
    if (event === "Heartbeat") this.#heartbeats.inc();
    if (event === "ForcedDeletion") this.#forced.inc();
    if (event === "Released" && elapsedMs !== undefined) this.#duration.observe(elapsedMs / SECOND_MS);
    if (exception !== undefined) (event === "HoldLifted" ? this.#lifted : this.#exceptions).inc({ exception });
  }

  observeCall(service: Service, action: string, failure?: Failure): void {
    this.#calls.inc({ service, action });
    if (failure !== undefined) this.#errors.inc({ service, action, kind: failure.kind });
  }

  render(snapshot: Snapshot, nowMs: number): Promise<string> {
    const { role, openHooks, unclaimedHooks, launches, departures, pausedSinceMs = Infinity, brakes = [] } = snapshot;
    this.#brakes.set(brakes.length);
    this.#brakeInfo.reset();
    for (const { group, from, to, next } of brakes)
      this.#brakeInfo.set({ group, from: from ?? "", to: to ?? "", next }, 1);
    this.#due.set(snapshot.dueNodes ?? 0);
    this.#leader.set(Number(role === "leader"));
    this.#hooks.set(openHooks);
    this.#unclaimed.set(unclaimedHooks);
    this.#unprotected.set(snapshot.unprotectedGroups);
    this.#joining.set(launches);
    this.#paused.set(Math.max(0, nowMs - pausedSinceMs) / SECOND_MS);
    for (const phase of PHASES) this.#nodes.set({ phase }, departures.filter((each) => each.phase === phase).length);
    for (const blocker of BLOCKER_KINDS) {
      this.#blocked.set(
        { blocker },
        departures.filter(({ blockers }) => blockers.some(({ kind }) => kind === blocker)).length,
      );
    }
    this.#setHeld(departures, nowMs);
    const unfinished = departures.filter(({ phase }) => phase !== "drained");
    this.#deadline.set((earliest(unfinished.map(({ deadlineAtMs }) => deadlineAtMs)) - nowMs) / SECOND_MS);
    return this.registry.metrics();
  }

  #setHeld(departures: Snapshot["departures"], nowMs: number): void {
    const held = departures.flatMap(({ blockers, deadlineAtMs = Infinity }) =>
      blockers.flatMap(({ kind, app = "", advice }) => (advice ? { app, blocker: kind, deadlineAtMs } : [])),
    );
    const nearestFirst = held.sort(
      (a, b) => Number(a.deadlineAtMs > b.deadlineAtMs) - Number(a.deadlineAtMs < b.deadlineAtMs),
    );
    this.#held.reset();
    for (const [first] of Map.groupBy(nearestFirst, ({ app, blocker }) => `${blocker} ${app}`)
      .values()
      .take(MOST_HELD_APPS))
      if (first) this.#held.set({ app: first.app, blocker: first.blocker }, (first.deadlineAtMs - nowMs) / SECOND_MS);
  }

  #counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name: `lastcall_${name}`, help, labelNames, registers: [this.registry] });
  }

  #gauge(name: string, help: string, labelNames: string[] = []): Gauge {
    return new Gauge({ name: `lastcall_${name}`, help, labelNames, registers: [this.registry] });
  }
}
