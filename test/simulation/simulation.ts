import { setImmediate } from "node:timers/promises";
import type { PodView } from "../../src/core/model/cluster.ts";
import type { Report } from "../../src/core/model/reports.ts";
import { Acts, isSurged } from "./checker/acts.ts";
import { availability } from "./checker/availability.ts";
import { disruption, ownership } from "./checker/conduct.ts";
import { brakes, pauses } from "./checker/controls.ts";
import { daemonPodsLast } from "./checker/daemon-pods.ts";
import { localData } from "./checker/data.ts";
import { lastEndpoints } from "./checker/endpoints.ts";
import { EXCEPTIONS, Exceptions } from "./checker/exceptions.ts";
import { Facts } from "./checker/facts.ts";
import { Lag } from "./checker/lag.ts";
import { agentsLast } from "./checker/order.ts";
import { deadlines, heartbeats, leftovers, loops } from "./checker/progress.ts";
import { quorum } from "./checker/quorum.ts";
import { answers } from "./checker/release.ts";
import type { Allowance, Promised, Rule } from "./checker/rule.ts";
import { signals } from "./checker/signals.ts";
import { successors } from "./checker/successors.ts";
import { copies, surges } from "./checker/surges.ts";
import { loudHolds, namedWaits } from "./checker/waits.ts";
import { work } from "./checker/work.ts";
import { SECOND } from "./world/clock.ts";
import { isEffect } from "./world/replica.ts";
import { type Setup, World } from "./world/world.ts";

const RULES: readonly Rule[] = [
  answers,
  heartbeats,
  ownership,
  disruption,
  daemonPodsLast,
  agentsLast,
  availability,
  copies,
  surges,
  successors,
  localData,
  work,
  lastEndpoints,
  quorum,
  loudHolds,
  deadlines,
  leftovers,
  signals,
  namedWaits,
  loops,
  pauses,
  brakes,
];
const CHECK_EVERY_MS = 5 * SECOND;

function stateOf(pod: PodView | undefined) {
  if (pod === undefined) return "gone";
  if (pod.nodeName === undefined) return pod.unschedulable ? "unschedulable" : "new";
  const state = pod.stopping ? "Terminating" : pod.ready ? "Ready" : (pod.waitingReason ?? pod.phase);
  return `${state} on ${pod.nodeName}${isSurged(pod) ? ", surged" : ""}`;
}

export class Breach extends Error {
  readonly promised: Promised;
  /** All that happened up to the breach, one line each. */
  readonly trace: string[];

  constructor(promised: Promised, text: string, trace: string[]) {
    super(`${promised}: ${text}`);
    this.promised = promised;
    this.trace = trace;
  }
}

/** A world under the checker's eye. Time passes only through this, and stops with a `Breach`. */
export class Simulation {
  readonly world: World;
  readonly facts: Facts;
  readonly trace: string[] = [];
  readonly reports: (Report & { atMs: number })[] = [];
  readonly closedHooks: { instanceId: string; groupName: string; hookName: string; outcome: string; atMs: number }[] =
    [];
  /** How each command of a random run ended, unless it was killed. */
  readonly commandEndings: { command?: string; result: string; reason?: string }[] = [];
  readonly tally = new Map<string, number>();
  readonly #checks: (() => void)[];
  #checkedAtMs = 0;
  #breach: Breach | undefined;

  static async start(setup: Setup) {
    const simulation = new Simulation(setup);
    await simulation.#guard(() => simulation.world.start());
    return simulation;
  }

  constructor(setup: Setup) {
    const world = new World(setup);
    const { cloud, clock } = world;
    this.world = world;
    this.facts = new Facts(world);
    world.on("report", (report, { name }) => {
      this.reports.push({ ...report, atMs: clock.now() });
      this.note(`${name} says ${report.event} ${report.instanceId ?? ""}: ${report.text}`);
    });
    world.on("call", ({ replica, action, input }) => {
      if (isEffect(action)) this.note(`${replica.name} calls ${action} ${input.name ?? input.InstanceId ?? input.id}`);
    });
    world.on("replicas", () => this.note(`running: ${world.running().map(({ name }) => name)}`));
    cloud.on("stateChanged", ({ id, state }) => this.note(`${id} is ${state}`));
    cloud.on("hookOpened", ({ instanceId, hookName }) => this.note(`${instanceId} hook ${hookName} opens`));
    cloud.on("hookClosed", ({ instanceId, groupName, hookName, how, result }) => {
      this.closedHooks.push({ instanceId, groupName, hookName, outcome: `${how} ${result}`, atMs: clock.now() });
      this.note(`${instanceId} hook ${hookName} closes: ${how} ${result}`);
    });
    world.api.pods.listeners.add(({ before, after }) => {
      const [was, is] = [before, after].map(stateOf);
      if (was !== is) this.note(`pod ${(after ?? before)?.name} is ${is}`);
    });
    const count = (what: string) => void this.tally.set(what, (this.tally.get(what) ?? 0) + 1);
    const harm = (promised: Promised, text: string, allowance: Allowance | undefined) => {
      if (allowance === undefined) return this.breach(promised, text);
      const kind = EXCEPTIONS.some((name) => name === allowance) ? "exception" : "lag";
      this.note(`the checker allows that ${text} (${kind}: ${allowance})`);
      count(`${kind}: ${allowance}`);
    };
    const { facts } = this;
    const acts = new Acts(world, facts);
    const lag = new Lag(world, acts);
    const exceptions = new Exceptions(world, facts, acts, lag);
    const watching = { world, facts, acts, lag, exceptions, breach: this.breach.bind(this), harm, count };
    this.#checks = RULES.flatMap((rule) => rule(watching) ?? []);
  }

  note(text: string) {
    const { clock } = this.world;
    const seconds = ((clock.now() - clock.startMs) / SECOND).toFixed(3);
    this.trace.push(`${seconds.padStart(9)} ${text.replaceAll(/i-0+/g, "i-")}`);
  }

  breach(promised: Promised, text: string) {
    this.#breach ??= new Breach(promised, text, [...this.trace]);
  }

  /** Lets time pass, or less of it if the condition comes true at the end of a step. Resolves to whether it did. */
  async pass(durationMs: number, until = () => false, stepMs = CHECK_EVERY_MS) {
    const { clock } = this.world;
    const endMs = clock.now() + durationMs;
    await this.#guard(async () => {
      while (clock.now() < endMs && this.#breach === undefined && !until()) {
        const outcome = await clock.advance(Math.min(stepMs, endMs - clock.now()));
        if (outcome === "spinning") this.breach("no-busy-loop", "timers keep firing while no time passes");
        if (clock.now() < Math.min(this.#checkedAtMs + CHECK_EVERY_MS, endMs)) continue;
        this.#checkedAtMs = clock.now();
        for (const check of this.#checks) check();
      }
    });
    return until();
  }

  /** An exception in a timer, or a rejection that nobody handles, would end the real process. */
  async #guard(work: () => Promise<void>) {
    const onCrash = (error: unknown) => this.breach("no-crash", (error as Error).stack ?? String(error));
    process.on("unhandledRejection", onCrash);
    await work().catch(onCrash);
    await setImmediate();
    process.off("unhandledRejection", onCrash);
    if (this.#breach) throw this.#breach;
  }
}
