import { isDeepStrictEqual } from "node:util";
import { reportFailure } from "../../cache/loop.ts";
import { CONTROLS } from "../../core/controls/controls.ts";
import { HISTORY, HISTORY_LEASE_NAME, type PastDeparture } from "../../core/history/history.ts";
import { advanced, isSummaryOf, newSummary } from "../../core/history/outcome.ts";
import { type AppFigures, type Summary, withActions, withException, worseOf } from "../../core/history/summary.ts";
import { groupsOf, summaryJson, summaryText } from "../../core/history/summary-text.ts";
import { earliest, latest } from "../../core/model/time.ts";
import type { RolloutRecord } from "../../core/verdict/rollout-record.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { soonAtMs } from "../leader/deps.ts";
import { groupStates } from "../leader/groups.ts";
import type { Verdicts } from "../verdict/verdicts.ts";

/** Where a node leaves from, and why. */
export type Origin = Pick<PastDeparture, "group" | "cause">;

interface Entry {
  summary: Summary;
  restedAtMs: number | undefined;
  /** The names of the apps that are below their limits just now. */
  recovering: Set<string>;
  /** An instance that a command has drained can end one departure, and begin another in its hook. */
  counted: Set<string>;
  /** What became of its apps after its end, which counts only if its new nodes then turn out to have failed. */
  later: Summary["apps"];
}

function entryOf(summary: Summary, departures: readonly PastDeparture[]): Entry {
  const counted = new Set(
    departures.filter(({ endedAt }) => endedAt >= summary.at).map(({ instanceId }) => instanceId),
  );
  return { summary, counted, restedAtMs: summary.endedAt, recovering: new Set(), later: {} };
}

const MOST_EARLY_NOTES = 10_000;

/** Keeps the summary of each rollout for as long as the rollout has a record. The recorder stores them. */
export class Summaries {
  readonly #deps: LeaderDeps;
  readonly #verdicts: Verdicts;
  readonly #reconciler: Reconciler<"summaries">;
  /** Undefined until the stored ones have been read, which a cluster with no rollout never needs. */
  #entries: Entry[] | undefined;
  readonly #early: (() => void)[] = [];

  constructor(verdicts: Verdicts, deps: LeaderDeps) {
    const { lease, inventory, signal } = deps;
    this.#deps = deps;
    this.#verdicts = verdicts;
    this.#reconciler = new Reconciler(deps, {
      reconcile: () => this.#reconcile(),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    const soon = (): void => this.#reconciler.enqueue("summaries", soonAtMs(deps, 1));
    for (const source of [verdicts.changed, inventory.groupChanged, lease.changed]) source.add(soon, signal);
    deps.history.departed.add((left) => this.#noteNode(left), signal);
    // A new leader must take over the summaries of rollouts whose records have run out meanwhile.
    if (verdicts.rollouts.current().length > 0) this.#load();
  }

  #noteNode(left: PastDeparture): void {
    this.#edit([left], ({ summary, counted }) => {
      summary.nodes += Number(!counted.has(left.instanceId));
      counted.add(left.instanceId);
    });
  }

  notePod(origin: Origin): void {
    this.#edit([origin], ({ summary }) => (summary.podsMoved += 1));
  }

  noteException(origin: Origin, exception: Parameters<typeof withException>[1]): void {
    this.#edit([origin], ({ summary }) => (summary.exceptions = withException(summary.exceptions, exception)));
  }

  noteApp(origins: readonly Origin[], name: string, figures: AppFigures, isBelow: boolean): void {
    const note = ({ summary, recovering, later }: Entry): void => {
      const apps = summary.endedAt === undefined ? summary.apps : later;
      apps[name] = worseOf(apps[name], figures);
      if (isBelow) recovering.add(name);
      else if (recovering.delete(name) && recovering.size === 0) this.#reconciler.enqueue("summaries");
    };
    this.#edit(origins, note, note);
  }

  noteGap(origins: readonly Origin[]): void {
    this.#edit(origins, ({ summary }) => (summary.hasGaps = true));
  }

  /** Of the rollouts that take such nodes. One that has ended can still fail for as long as it has a record. */
  stageOf(origins: readonly Origin[]): "open" | "ended" | "forgotten" {
    const records = origins.flatMap((origin) => this.#takerOf(origin) ?? []);
    const isOpen = (record: RolloutRecord): boolean => this.#knownEntryOf(record)?.summary.endedAt === undefined;
    return records.length === 0 ? "forgotten" : records.some(isOpen) ? "open" : "ended";
  }

  /** A node that only happens to go during a rollout, in a scale-in, is no part of it. */
  #takerOf({ group = "", cause }: Origin): RolloutRecord | undefined {
    return this.#verdicts.rollouts.known
      .filter((record) => record.holds.includes(group) && (cause !== "scale-in" || record.cause === "scale-to-zero"))
      .sort((a, b) => b.at - a.at)[0];
  }

  #edit(origins: readonly Origin[], edit: (entry: Entry) => unknown, ifEnded?: (entry: Entry) => void): void {
    const records = origins.flatMap((origin) => this.#takerOf(origin) ?? []);
    if (this.#entries === undefined) {
      if (records.length > 0 && this.#early.length < MOST_EARLY_NOTES)
        this.#early.push(() => this.#edit(origins, edit, ifEnded));
      return;
    }
    for (const entry of new Set(records.map((record) => this.#entryOf(record)))) {
      if (entry.summary.endedAt !== undefined) ifEnded?.(entry);
      else {
        edit(entry);
        this.#deps.history.noteSummary(entry.summary);
      }
    }
  }

  #knownEntryOf(record: RolloutRecord): Entry | undefined {
    return this.#entries?.findLast(({ summary }) => isSummaryOf(summary, record));
  }

  #entryOf(record: RolloutRecord): Entry {
    const known = this.#knownEntryOf(record);
    if (known) return known;
    const entry = entryOf(newSummary(record), []);
    this.#entries?.push(entry);
    return entry;
  }

  #load(): void {
    this.#reconciler.start("summaries", "load", async () => {
      const { rollouts = [], departures } = structuredClone(
        HISTORY.of(await this.#deps.cluster.readLease(HISTORY_LEASE_NAME)),
      );
      // Only a move tells a new leader which apps to watch.
      for (const summary of rollouts)
        if (summary.endedAt === undefined && Object.keys(summary.apps).length > 0) summary.hasGaps = true;
      this.#entries = rollouts.map((summary) => entryOf(summary, departures));
      for (const note of this.#early.splice(0)) note();
    });
  }

  #reconcile(): number | undefined {
    const { nodes, inventory } = this.#deps;
    const { known } = this.#verdicts.rollouts;
    if (this.#entries === undefined) {
      if (known.length > 0 || this.#reconciler.errorOf("summaries", "load")) this.#load();
      return undefined;
    }
    if (!nodes.known || !inventory.known || this.#entries.length + known.length === 0) return undefined;
    const groups = groupStates(this.#deps);
    const recordsOf = Map.groupBy(known, (record) => this.#entryOf(record));
    const wakesMs = this.#entries.map((entry) => this.#advance(entry, recordsOf.get(entry) ?? [], groups));
    this.#entries = this.#entries.filter((entry) => entry.summary.endedAt === undefined || recordsOf.has(entry));
    return earliest(wakesMs);
  }

  #advance(entry: Entry, records: readonly RolloutRecord[], groups: ReturnType<typeof groupStates>): number {
    const { nodes, inventory, lease, history, clock, report } = this.#deps;
    const before = entry.summary;
    const isAtRest = records.every(({ endedAt }) => endedAt !== undefined);
    const hasFailedSince = before.outcome === "succeeded" && records.some(({ verdict }) => verdict === "failed");
    if (before.endedAt !== undefined && isAtRest && !hasFailedSince) return Infinity;
    for (const [name, figures] of Object.entries(entry.later)) before.apps[name] = worseOf(before.apps[name], figures);
    entry.later = {};
    if (records.length > 0) entry.restedAtMs = isAtRest ? latest(records.map(({ endedAt }) => endedAt)) : undefined;
    const nowMs = clock.now();
    const facts = { records, groups, nowMs, restedAtMs: entry.restedAtMs, isRecovering: entry.recovering.size > 0 };
    const { summary, wakeAtMs } = advanced(before, facts);
    const nodeOf = (instanceId: string): string | undefined =>
      summary.holds.includes(inventory.instance(instanceId)?.groupName ?? "")
        ? (nodes.of(instanceId)?.name ?? instanceId)
        : undefined;
    entry.summary = { ...summary, actions: withActions(summary, lease.get(CONTROLS), nodeOf, nowMs) };
    if (!isDeepStrictEqual(entry.summary, before)) history.noteSummary(entry.summary);
    if (summary.endedAt !== undefined) {
      const text = summaryText(entry.summary, nowMs);
      report({ event: "RolloutEnded", group: groupsOf(summary)[0], text, rollout: summaryJson(entry.summary) });
    }
    return wakeAtMs;
  }
}
