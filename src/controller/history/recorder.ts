import { isDeepStrictEqual } from "node:util";
import { reportFailure } from "../../cache/loop.ts";
import type { Nodes } from "../../cache/nodes.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { History, PastDeparture } from "../../core/history/history.ts";
import { EVENTS_KEPT, HISTORY, HISTORY_LEASE_NAME, withEntries } from "../../core/history/history.ts";
import type { Summary } from "../../core/history/summary.ts";
import type { Tally } from "../../core/history/tally.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { isStaying } from "../../core/model/fleet.ts";
import type { Report } from "../../core/model/reports.ts";
import { plainText } from "../../core/model/text.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Context } from "../context.ts";
import type { Inventory } from "../hooks/inventory.ts";
import { Successors } from "./successors.ts";

const SOONEST_WRITE_MS = SECOND_MS;
/** Each write carries the whole history, so a long one is written less often. */
const BYTES_PER_MS = 24;
const MOST_UNWRITTEN = 1000;

type RecorderDeps = Context & { nodes: Nodes; inventory: Inventory };

/** Writes the history. No drain waits for it, or fails with it. */
export class HistoryRecorder {
  readonly departed = new Listeners<[left: PastDeparture]>();
  readonly #deps: RecorderDeps;
  readonly #reconciler: Reconciler<"history">;
  readonly #unwritten: Pick<History, "departures" | "events"> = { departures: [], events: [] };
  /** By id and start. Each is written whole, as it is by then. */
  readonly #summaries = new Map<string, Summary>();
  readonly #successors: Successors;
  #writtenBytes = 0;
  #dueAtMs = Infinity;

  constructor(deps: RecorderDeps) {
    this.#deps = deps;
    this.#successors = new Successors(deps);
    this.#reconciler = new Reconciler(deps, {
      reconcile: () => {
        if (deps.clock.now() < this.#dueAtMs) return this.#dueAtMs;
        this.#reconciler.start("history", "write", () => this.flush());
        return undefined;
      },
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    deps.inventory.becameKnown.add(() => this.#recover(), deps.signal);
    deps.inventory.instanceChanged.add(() => this.#successors.isWaiting && this.#soon(), deps.signal);
    deps.nodes.changed.add((before, after) => {
      if (!before && !after) this.#recover();
      else if (!before && this.#successors.isWaiting) this.#soon();
    }, deps.signal);
    this.#recover();
  }

  noteReport({ event, group, node, text }: Report): void {
    if (!EVENTS_KEPT.includes(event)) return;
    this.#unwritten.events.push({
      at: this.#deps.clock.now(),
      event,
      group,
      node: node?.name,
      text: plainText(text, 600),
    });
    this.#soon();
  }

  noteSummary(summary: Summary): void {
    this.#summaries.set(`${summary.id} ${summary.at}`, summary);
    this.#soon();
  }

  noteDeparture(instanceId: string, group: string | undefined, node: NodeView | undefined, tally: Tally): void {
    const { inventory, nodes, clock } = this.#deps;
    const instance = inventory.instance(instanceId);
    // Its drain was called off.
    if (instance && isStaying(instance) && nodes.of(instanceId)) return;
    const left = {
      ...tally,
      instanceId,
      group,
      node: node?.name,
      drainStartedAt: node && recordOf(node)?.drainStartedAt,
      endedAt: clock.now(),
    };
    this.#successors.expect(left, node?.zone);
    this.#unwritten.departures.push(left);
    this.departed.emit(left);
    this.#soon();
  }

  async flush(): Promise<void> {
    const { cluster, clock } = this.#deps;
    this.#unwritten.departures.push(...this.#successors.match());
    const added = structuredClone({ ...this.#unwritten, rollouts: [...this.#summaries.values()] });
    if (this.#unwrittenCount === 0) {
      this.#dueAtMs = Infinity;
      return;
    }
    const stored = await cluster.readLease(HISTORY_LEASE_NAME);
    const history = withEntries(HISTORY.of(stored), added);
    const lease = {
      holder: undefined,
      renewedAtMs: clock.now(),
      durationMs: 0,
      annotations: { [HISTORY.key]: HISTORY.write(history) },
    };
    if ((await cluster.writeLease(lease, stored, HISTORY_LEASE_NAME)) === "stale") return;
    this.#writtenBytes = lease.annotations[HISTORY.key]?.length ?? 0;
    for (const [key, summary] of this.#summaries)
      if (added.rollouts.some((written) => isDeepStrictEqual(written, summary))) this.#summaries.delete(key);
    this.#unwritten.departures.splice(0, added.departures.length);
    this.#unwritten.events.splice(0, added.events.length);
    this.#dueAtMs = Infinity;
    if (this.#unwrittenCount > 0) this.#soon();
  }

  get #unwrittenCount(): number {
    return this.#unwritten.departures.length + this.#unwritten.events.length + this.#summaries.size;
  }

  #soon(): void {
    const { departures, events } = this.#unwritten;
    if (!this.#reconciler.isRunning("history", "write"))
      for (const list of [departures, events]) list.splice(0, list.length - MOST_UNWRITTEN);
    this.#dueAtMs = Math.min(
      this.#dueAtMs,
      this.#deps.clock.now() + SOONEST_WRITE_MS + Math.ceil(this.#writtenBytes / BYTES_PER_MS),
    );
    this.#reconciler.enqueue("history", this.#dueAtMs);
  }

  /** A process that died just after a release has left its tally on the Node, which lingers for a while. */
  #recover(): void {
    const { nodes, inventory, cluster } = this.#deps;
    if (!nodes.known || !inventory.known) return;
    const released = nodes.all().filter((node) => {
      const instance = inventory.instance(node.instanceId);
      return recordOf(node)?.cause === "hook" && (instance === undefined || instance.lifecycle.hook === "behind");
    });
    if (released.length === 0) return;
    this.#reconciler.start("history", "recover", async () => {
      const known = HISTORY.of(await cluster.readLease(HISTORY_LEASE_NAME)).departures;
      for (const left of known) this.#successors.claim(left);
      for (const node of released) {
        const { tally, instanceId = "" } = recordOf(node) ?? {};
        const isKnown = [...known, ...this.#unwritten.departures].some(
          (each) => each.instanceId === instanceId && each.since === tally?.since,
        );
        if (tally && !isKnown) this.noteDeparture(instanceId, inventory.instance(instanceId)?.groupName, node, tally);
      }
    });
  }
}
