import { appOf } from "../../core/drain/apps/app.ts";
import type { DepartureRecord, Phase, Progress } from "../../core/drain/record.ts";
import type { DrainTrigger } from "../../core/drain/trigger.ts";
import { causeOfDeparture } from "../../core/history/cause.ts";
import type { Tally } from "../../core/history/tally.ts";
import { appNameOf, withLowest } from "../../core/history/tally.ts";
import type { Blocker } from "../../core/model/blockers.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import { inquire } from "../../core/model/queries.ts";
import type { EventName, Report } from "../../core/model/reports.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import type { DrainDeps } from "../drain/deps.ts";

/** Keeps the tally of one departure. */
export class Logbook {
  readonly #instanceId: string;
  readonly #deps: DrainDeps;
  #tally: Tally | undefined;
  #waits: { kinds: ReadonlySet<string>; sinceMs: number } = { kinds: new Set(), sinceMs: 0 };
  #published: { along: Progress | undefined; tally: Tally | undefined };
  #groupName: string | undefined;

  constructor(instanceId: string, record: DepartureRecord | undefined, deps: DrainDeps) {
    this.#instanceId = instanceId;
    this.#deps = deps;
    this.#tally = record?.tally;
    this.#published = { along: record?.progress, tally: record?.tally };
  }

  /** What the Node's record should say. It changes only when `progress` does, and so costs no write of its own. */
  publishedAlong(progress: Progress | undefined): Tally | undefined {
    if (progress !== this.#published.along)
      this.#published = { along: progress, tally: this.#tally && inWholeSeconds(this.#tally) };
    return this.#published.tally;
  }

  notePlan(trigger: DrainTrigger, phase: Phase, blockers: readonly Blocker[]): void {
    const { inventory, clock } = this.#deps;
    if (this.#tally === undefined && phase === "scheduled" && trigger.cause !== "hook") return;
    this.#groupName ??= inventory.instance(this.#instanceId)?.groupName;
    const refresh = inventory.group(this.#groupName)?.refresh;
    const [rollout] = this.#deps.verdicts.rollouts.taking(this.#instanceId);
    const isReplaced = (): boolean => this.#deps.isShort(this.#groupName);
    const cause = causeOfDeparture(this.#tally?.cause, { trigger, rollout, refresh, isReplaced });
    const tally = this.#tally ?? {
      since: trigger.startedAtMs,
      podsMoved: 0,
      lowest: {},
      waitedSeconds: {},
      exceptions: [],
    };
    const waitedSeconds: Tally["waitedSeconds"] = { ...tally.waitedSeconds };
    for (const kind of this.#waits.kinds)
      waitedSeconds[kind] = (waitedSeconds[kind] ?? 0) + (clock.now() - this.#waits.sinceMs) / SECOND_MS;
    this.#waits = { kinds: new Set(blockers.map(({ kind }) => kind)), sinceMs: clock.now() };
    this.#tally = { ...tally, cause, waitedSeconds };
  }

  noteReport({ event, exception }: Report): void {
    const name = exception ?? EXCEPTIONAL_EVENTS[event];
    if (this.#tally && name && !this.#tally.exceptions.includes(name))
      this.#tally = { ...this.#tally, exceptions: [...this.#tally.exceptions, name] };
  }

  noteMoved(pod: PodView): void {
    if (this.#tally === undefined) return;
    const [name, standing] = [appNameOf(pod), this.#standingOf(pod)];
    const lowest = name && standing ? withLowest(this.#tally.lowest, name, ...standing) : this.#tally.lowest;
    this.#tally = { ...this.#tally, lowest, podsMoved: this.#tally.podsMoved + 1 };
  }

  close(trigger: DrainTrigger, node: NodeView | undefined): void {
    this.notePlan(trigger, "scheduled", []);
    if (this.#tally)
      this.#deps.history.noteDeparture(this.#instanceId, this.#groupName, node, inWholeSeconds(this.#tally));
  }

  /** From what the drain has read for its own sake. */
  #standingOf(pod: PodView): [ready: number, replicas: number] | undefined {
    const { cache, disruptions, moves } = this.#deps;
    // Not from its PDB, which counts copies, and the pods of every other app that it selects.
    const app = appOf(pod, inquire(cache).ask);
    if (typeof app !== "object") return undefined;
    const others = app.pods.filter(
      (other) => other.uid !== pod.uid && !other.stopping && disruptions.of(other) !== "evicted",
    );
    const replicas = app.replicas ?? (moves.all.podsOf(app.uid) || others.length + 1);
    return [Math.min(replicas, others.filter(({ ready }) => ready).length), replicas];
  }
}

const EXCEPTIONAL_EVENTS: Partial<Record<EventName, string>> = {
  ForcedDeletion: "forced-deletion",
  HookEndedEarly: "hook-ended-early",
  Retained: "retained",
};

function inWholeSeconds(tally: Tally): Tally {
  const waits = Object.entries(tally.waitedSeconds).filter(([, seconds]) => seconds >= 1);
  return { ...tally, waitedSeconds: Object.fromEntries(waits.map(([kind, seconds]) => [kind, Math.round(seconds)])) };
}
