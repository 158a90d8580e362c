/** Plays drains through on paper: each app lets its pods go as fast as its limit, its copies and its trial allow. */

import { appText } from "../drain/apps/app.ts";
import { drainSlotsOf } from "../drain/queue.ts";
import { firstWaveOf } from "../drain/rules/trial.ts";
import type { PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import { earliest, SECOND_MS } from "../model/time.ts";
import { lastingClaimsOf } from "../scheduling/fits.ts";
import type { Forecasted } from "./apps.ts";
import { startMsOf, stopMsOf } from "./times.ts";

const SCHEDULING_MS = SECOND_MS;
const DETACH_MS = 10 * SECOND_MS;
/** The calls with which a drain begins and ends. */
const CALLS_MS = SECOND_MS;

/** A number of places, each of which is free from some time on. They are taken in turn. */
class Places {
  readonly #freeAtMs: number[] = [];
  readonly #size: number;

  constructor(size: number) {
    this.#size = size;
  }

  get nextAtMs(): number {
    return this.#size <= 0 ? Infinity : (this.#freeAtMs[this.#freeAtMs.length - this.#size] ?? 0);
  }

  takeUntil(atMs: number): void {
    this.#freeAtMs.push(atMs);
  }
}

export interface Mover {
  name: string;
  forecasted: Forecasted;
  /** From a pod's creation until it is Ready. */
  startMs: number;
  down: Places;
  copies: Places;
  /** How many more of its pods may go before its trial is over. */
  firstWave: number;
  passesAtMs: number | undefined;
}

export interface Drained {
  atMs: number;
  /** The app that the last node waited for last. */
  slowest: Mover | undefined;
}

export interface DrainFacts {
  apps: readonly Forecasted[];
  policy: Policy;
  nodeCount: number;
  /** The names of those that the rollout has added so far. */
  newNodes: ReadonlySet<string | undefined>;
  nowMs: number;
}

/** Undefined unless the app's trial has begun. */
function trialEndOf(
  pods: readonly PodView[],
  startMs: number,
  { newNodes, policy, nowMs }: DrainFacts,
): number | undefined {
  const tried = pods.filter(({ nodeName, stopping }) => newNodes.has(nodeName) && !stopping);
  const readyAtMs = earliest(
    tried.map((pod) => (pod.ready ? pod.readyChangedAtMs : Math.max(nowMs, pod.createdAtMs + startMs))),
  );
  return tried.length > 0 ? Math.max(0, readyAtMs + policy.trialPeriodMs - nowMs) : undefined;
}

/** Times count from now. */
export class PaperDrains {
  readonly #policy: Policy;
  readonly #podsByNode = new Map<string | undefined, { pod: PodView; mover: Mover }[]>();
  readonly #slots: Places;
  #provenAtMs: number | undefined;

  constructor(facts: DrainFacts) {
    const { apps, policy, nodeCount } = facts;
    this.#policy = policy;
    this.#slots = new Places(drainSlotsOf(policy, nodeCount));
    const underBudget = new Map<string | undefined, Places>();
    for (const forecasted of apps) {
      const { app, pods, moves, forecast, mostDown } = forecasted;
      const { uid, expectedPods = 0, neededPods = 0 } = moves[0]?.budget ?? {};
      const disruptionsAllowed = expectedPods - neededPods;
      // One that is held is counted as if it moved one pod at a time, once its hold was over.
      const own = new Places(
        Math.max(uid ? Math.min(mostDown, disruptionsAllowed) : mostDown, Number(!forecast.copies)),
      );
      if (uid && !underBudget.has(uid)) underBudget.set(uid, own);
      const isTried = app !== undefined && policy.trialPeriodMs > 0 && !moves.some(({ isBestEffort }) => isBestEffort);
      const startMs = SCHEDULING_MS + startMsOf(app?.pods ?? pods);
      const mover = {
        ...{ name: appText(forecasted), forecasted, startMs },
        ...{ down: (disruptionsAllowed > 0 && underBudget.get(uid)) || own, copies: new Places(forecast.copies) },
        firstWave: firstWaveOf(forecast.replicas),
        passesAtMs: isTried ? trialEndOf(app.pods, startMs, facts) : 0,
      };
      for (const pod of pods)
        this.#podsByNode.get(pod.nodeName)?.push({ pod, mover }) ??
          this.#podsByNode.set(pod.nodeName, [{ pod, mover }]);
    }
  }

  /** With `awaitsStarts`, a node counts as drained only once its pods' successors run. */
  drain(nodeName: string | undefined, fromMs: number, awaitsStarts: boolean): Drained {
    const beginsAtMs = Math.max(fromMs, this.#slots.nextAtMs);
    const provenAtMs = this.#provenAtMs ?? 0;
    let drained: Drained = { atMs: beginsAtMs + this.#policy.settleMs, slowest: undefined };
    let longestStopMs = 0;
    for (const { pod, mover } of this.#podsByNode.get(nodeName) ?? []) {
      const { goneAtMs, readyAtMs } = this.#move(pod, mover, beginsAtMs, provenAtMs);
      const atMs = Math.max(goneAtMs, mover.passesAtMs ?? 0, awaitsStarts ? readyAtMs : 0);
      if (atMs > drained.atMs) drained = { atMs, slowest: mover };
      longestStopMs = Math.max(longestStopMs, stopMsOf(pod));
    }
    // A node that only waits for its apps gives its slot to the next.
    this.#slots.takeUntil(Math.min(drained.atMs, beginsAtMs + longestStopMs + CALLS_MS));
    return { ...drained, atMs: drained.atMs + this.#policy.releaseDelayMs + CALLS_MS };
  }

  #move(pod: PodView, mover: Mover, fromMs: number, provenAtMs: number): { goneAtMs: number; readyAtMs: number } {
    const { forecasted, down, copies, startMs, passesAtMs } = mover;
    const { app, forecast } = forecasted;
    const stopMs = stopMsOf(pod);
    const detachMs = lastingClaimsOf(pod).length > 0 && forecast.copies === 0 ? DETACH_MS : 0;
    if (app === undefined || !pod.ready || pod.stopping) return { goneAtMs: fromMs + stopMs + detachMs, readyAtMs: 0 };

    const isCopied = Math.max(fromMs, copies.nextAtMs) < Math.max(fromMs, down.nextAtMs);
    // An app whose trial would be an outage waits until the new nodes have run something.
    const trialAtMs =
      passesAtMs === undefined ? (forecast.replicas === 1 ? provenAtMs : 0) : mover.firstWave > 0 ? 0 : passesAtMs;
    const goesAtMs = isCopied ? Math.max(fromMs, copies.nextAtMs) : Math.max(fromMs, down.nextAtMs, trialAtMs);
    // A StatefulSet's successor needs its name.
    const readyAtMs = goesAtMs + (app.kind === "StatefulSet" ? stopMs : 0) + startMs;
    mover.firstWave -= 1;
    mover.passesAtMs ??= readyAtMs + this.#policy.trialPeriodMs;
    if (mover.passesAtMs > 0) this.#provenAtMs = Math.min(this.#provenAtMs ?? Infinity, mover.passesAtMs);
    const availableAtMs = readyAtMs + app.minReadyMs;
    const evictedAtMs = isCopied ? Math.max(availableAtMs, mover.passesAtMs) : goesAtMs;
    (isCopied ? copies : down).takeUntil(Math.max(availableAtMs, evictedAtMs));
    return { goneAtMs: evictedAtMs + stopMs + detachMs, readyAtMs };
  }
}
