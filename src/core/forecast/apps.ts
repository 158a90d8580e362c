/** What a rollout would do to each app: the fewest replicas that stay Ready, its copies, and what it would hold. */

import { neverAllows } from "../drain/budget-queue.ts";
import { LEAVING_TAINT } from "../drain/marks.ts";
import type { Wait } from "../drain/preview.ts";
import { isSkipped } from "../drain/verdict.ts";
import { type BlockerKind, podBlocker } from "../model/blockers.ts";
import type { PodView, QuotaView } from "../model/cluster.ts";
import { earliest, latest } from "../model/time.ts";
import { tolerates } from "../scheduling/selectors.ts";
import type { ForeseenMove, MovingApp } from "./moves.ts";
import { type QuotaBar, quotaBars, quotaText } from "./quotas.ts";
import type { RoomShortage } from "./room.ts";

/** This shape is JSON output, which programs rely on: add fields, and change none. */
export interface AppForecast {
  namespace: string;
  kind: string;
  name: string;
  replicas: number;
  /** Its pods on the nodes that leave, and how many such nodes there are. */
  pods: number;
  nodes: number;
  /** Null for work that runs to completion, and where the app may not be read. */
  keeps: number | null;
  copies: number;
  /** Why it keeps no more than that, where its limit alone does not say. */
  because: string | null;
  waitsFor: { blocker: BlockerKind; prospect: Wait["prospect"]; message: string }[];
}

export interface ForecastFacts {
  quotas: readonly QuotaView[];
  shortage: RoomShortage | undefined;
}

export interface Forecasted extends MovingApp {
  forecast: AppForecast;
  /** How many of its pods may be evicted ahead of their successors. */
  mostDown: number;
}

interface Floor {
  keeps: number;
  because?: string | undefined;
}

function isServing({ ready, stopping }: PodView): boolean {
  return ready && !stopping;
}

function copiesOf({ moves }: MovingApp): number {
  return Math.max(
    0,
    latest(moves.map(({ terms, isBestEffort, budget }) => (isBestEffort && !budget ? 0 : terms?.copies))),
  );
}

/** The pods that a PDB counts besides an app's own. They stand in for it, copies and all. */
type StandIns = (move: ForeseenMove) => number;

function limitFloor(move: ForeseenMove, bar: QuotaBar | undefined, standIns: StandIns): Floor | undefined {
  const { terms, budget, isBestEffort } = move;
  if (terms === undefined) return undefined;
  const own = isBestEffort || bar ? terms.keepsWithoutCopy : terms.keeps;
  const keeps = own - (budget?.minAvailable !== undefined || isBestEffort ? standIns(move) : 0);
  if (isBestEffort) return { keeps: budget ? keeps : 0, because: "it is best-effort" };
  const quota = bar && quotaText(bar);
  return { keeps, because: terms.whyNoCopy ?? quota ?? (keeps < own ? "it shares its PDB" : undefined) };
}

/** What the exceptions can take, whatever the limit is. */
function exceptionFloors(moving: MovingApp, ready: number, shortage: RoomShortage | undefined): Floor[] {
  const { moves } = moving;
  const pods = moving.pods.filter(isServing);
  const counts = [...Map.groupBy(pods, ({ nodeName }) => nodeName).values()]
    .map(({ length }) => length)
    .sort((a, b) => b - a);
  const mostOn = (nodes: number): number => counts.slice(0, nodes).reduce((sum, count) => sum + count, 0);
  const comesBack = pods.find((pod) => tolerates(pod.tolerations, LEAVING_TAINT));
  const losses: [isLost: boolean, count: number, because: string][] = [
    [pods.some(isSkipped), pods.filter(isSkipped).length, "it is annotated to go down with its node"],
    [moves.some(({ isPinned }) => isPinned), pods.length, "it is pinned to its node by name"],
    [moves.some(({ place }) => place === "after-node"), mostOn(1), "its pods fit only once their node has gone"],
    [!!shortage?.nodesLost, mostOn(shortage?.nodesLost ?? 0), shortage?.text ?? ""],
    [!!comesBack, comesBack?.antiAffinity ? 1 : ready, "it tolerates the taint, so it can come back to a leaving node"],
  ];
  return losses.flatMap(([isLost, count, because]) => (isLost ? { keeps: ready - count, because } : []));
}

function waitsOf(
  { moves }: MovingApp,
  bar: QuotaBar | undefined,
  shortage: RoomShortage | undefined,
): AppForecast["waitsFor"] {
  const waits = moves.flatMap((move) => move.waits);
  const budget = moves[0]?.budget;
  if (shortage) waits.push({ blocker: { kind: "room", text: shortage.text }, pod: undefined, prospect: "short" });
  const lingers = bar && moves.find(({ pod, app }) => app && pod.finalizers.length > 0)?.pod;
  if (lingers) {
    const blocker = podBlocker(
      "successor",
      lingers,
      `counts against the quota ${bar.quota} until its finalizer is removed`,
    );
    waits.push({ blocker, pod: lingers, prospect: "short" });
  }
  if (bar && moves[0]?.terms?.copies && budget && budget.disruptionsAllowed <= 0) {
    const text = `PDB ${budget.name} lets a pod go only once it has a copy, and ${quotaText(bar)}`;
    waits.push({
      blocker: { kind: "budget", text },
      pod: undefined,
      prospect: bar.isFull && neverAllows(budget) ? "held" : "short",
    });
  }
  waits.sort((a, b) => URGENCY[a.prospect] - URGENCY[b.prospect]);
  return [...Map.groupBy(waits, ({ blocker }) => blocker.kind).values()].flatMap(([first]) =>
    first ? { blocker: first.blocker.kind, prospect: first.prospect, message: first.blocker.text } : [],
  );
}

const URGENCY: Readonly<Record<Wait["prospect"], number>> = { held: 0, short: 1, operator: 2, unknown: 3 };

function forecastOf(
  moving: MovingApp,
  bar: QuotaBar | undefined,
  standIns: StandIns,
  facts: ForecastFacts,
): Forecasted {
  const { namespace, kind, name, app, pods, moves } = moving;
  const shortage = moves.some(({ place = "now" }) => place !== "now") ? facts.shortage : undefined;
  const all = app?.pods ?? pods;
  const replicas = app?.replicas ?? all.filter(({ stopping }) => !stopping).length;
  const ready = Math.min(replicas, all.filter(isServing).length);
  const limits = pods.some(isServing) ? moves.flatMap((move) => limitFloor(move, bar, standIns) ?? []) : [];
  const present = { keeps: ready, because: ready < replicas ? `only ${ready} are Ready now` : undefined };
  const [lowest = present] = [...limits, ...exceptionFloors(moving, ready, shortage), present].sort(
    (a, b) => a.keeps - b.keeps,
  );
  const isKnown = moves.every(({ terms }) => terms !== undefined);
  const isLostForGood = kind === "Pod" && !pods.some(({ runsToCompletion }) => runsToCompletion);
  const forecast: AppForecast = {
    ...{ namespace, kind, name, replicas, pods: pods.length, nodes: new Set(pods.map((pod) => pod.nodeName)).size },
    keeps: isKnown ? Math.max(0, lowest.keeps) : isLostForGood ? 0 : null,
    copies: bar?.isFull ? 0 : copiesOf(moving),
    because: isLostForGood ? "it has no owner to bring it back" : (isKnown && lowest.because) || null,
    waitsFor: waitsOf(moving, bar, shortage),
  };
  const limit = earliest(
    bar?.isFull === false ? moves.map(({ terms }) => terms?.keeps) : limits.map(({ keeps }) => keeps),
  );
  return { ...moving, forecast, mostDown: limits.length > 0 ? replicas - Math.max(0, limit) : pods.length };
}

/** Holds first, then what is down for a while, then by the share that stays up. */
function rankOf({ waitsFor: [worst], keeps, replicas }: AppForecast): number {
  return worst ? URGENCY[worst.prospect] - 10 : keeps === null ? 2 : keeps / Math.max(replicas, 1);
}

function barsOf(apps: readonly MovingApp[], quotas: readonly QuotaView[]): Map<MovingApp, QuotaBar> {
  const byNamespace = Map.groupBy(quotas, ({ namespace }) => namespace);
  const bars = [...Map.groupBy(apps, ({ namespace }) => namespace)].flatMap(([namespace, own]) => {
    // A Terminating pod counts against a quota beside its successor.
    const extras = own.flatMap((moving) =>
      moving.pods.slice(0, 1).map((pod) => ({ moving, pod, count: moving.pods.length })),
    );
    const found = quotaBars(extras, byNamespace.get(namespace) ?? []);
    return extras.flatMap((extra) => {
      const bar = found.get(extra);
      return bar ? [[extra.moving, bar] as const] : [];
    });
  });
  return new Map(bars);
}

/** Worst first. */
export function forecastApps(apps: readonly MovingApp[], facts: ForecastFacts): Forecasted[] {
  const bars = barsOf(apps, facts.quotas);
  const copiesUnder = new Map<string | undefined, number>();
  for (const moving of apps) {
    const uid = moving.moves[0]?.budget?.uid;
    copiesUnder.set(uid, (copiesUnder.get(uid) ?? 0) + copiesOf(moving));
  }
  const forecasts = apps.map((moving) => {
    const standIns: StandIns = ({ budget, app }) => {
      if (budget === undefined || app === undefined) return 0;
      const unready = budget.expectedPods - budget.healthyPods - app.pods.filter(({ ready }) => !ready).length;
      return Math.max(0, (copiesUnder.get(budget.uid) ?? 0) - copiesOf(moving)) + Math.max(0, unready);
    };
    return forecastOf(moving, bars.get(moving), standIns, facts);
  });
  return forecasts.sort(
    ({ forecast: a }, { forecast: b }) =>
      rankOf(a) - rankOf(b) ||
      b.pods - a.pods ||
      a.namespace.localeCompare(b.namespace) ||
      a.name.localeCompare(b.name),
  );
}
