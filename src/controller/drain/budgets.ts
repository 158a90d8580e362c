import { Informer } from "../../cache/informer.ts";
import { type BudgetQueue, disruptionsLeft, turnAtMs } from "../../core/drain/budget-queue.ts";
import { byUrgency, type QueueEntry } from "../../core/drain/queue.ts";
import type { BudgetTurn } from "../../core/drain/view.ts";
import type { BudgetView, PodView } from "../../core/model/cluster.ts";
import type { EvictionAnswer } from "../../core/model/ports.ts";
import { BudgetIndex } from "../../core/scheduling/budget-index.ts";
import type { Context } from "../context.ts";

interface Line extends BudgetQueue {
  waiting: (QueueEntry & { pods: number })[];
  grantedAtMs?: number;
}

/** The cluster's disruption budgets, and the line of nodes that waits at each. */
export class Budgets {
  readonly #index = new BudgetIndex();
  readonly #lines = new Map<string, Line>();
  /** By instance id, the budgets at which it stands in line. */
  readonly #wanted = new Map<string, readonly string[]>();
  readonly #informer: Informer<BudgetView>;
  readonly #context: Context;
  readonly #wake: (instanceId: string) => void;

  constructor(
    context: Context,
    wake: (instanceId: string) => void,
    onChange: (budgets?: readonly BudgetView[]) => void,
  ) {
    this.#context = context;
    this.#wake = wake;
    this.#informer = new Informer(context.cluster.budgets, context, {
      freshness: "consistent",
      onChange: (before, after) => {
        if (before) this.#index.remove(before);
        if (after) this.#index.add(after);
        else if (before) this.#lines.delete(before.uid);
        if (before && after && after.expectedPods < before.expectedPods && after.neededPods < before.neededPods)
          this.#line(after.uid).shrunk = { neededPods: before.neededPods, atMs: context.clock.now() };
        onChange(before || after ? [before, after].filter((budget) => budget !== undefined) : undefined);
      },
    });
  }

  get known(): boolean {
    return this.#informer.items !== undefined;
  }

  /** True once the first list has either arrived or failed. Without it, a pod that is no replica can still be evicted. */
  get settled(): boolean {
    return this.known || this.#informer.error !== undefined;
  }

  of(pod: PodView): BudgetView[] {
    return this.#index.of(pod);
  }

  /** One that has been deleted stands in nobody's way. */
  allowsEviction(uid: string): boolean {
    return (this.#informer.items?.get(uid)?.disruptionsAllowed ?? 1) > 0;
  }

  turnsOf(pod: PodView, entry: QueueEntry): BudgetTurn[] {
    return this.of(pod).map((budget) => {
      const line = this.#line(budget.uid);
      let podsAhead = 0;
      for (const other of line.waiting) {
        if (other.instanceId === entry.instanceId || byUrgency(other, entry) > 0) break;
        podsAhead += other.pods;
      }
      return { ...budget, mayTryAtMs: turnAtMs(pod, budget, line, podsAhead), grantedAtMs: line.grantedAtMs };
    });
  }

  /** Replaces a node's places in line. `wants` names a budget once for each pod. */
  queueAt(entry: QueueEntry, wants: readonly string[]): void {
    const { instanceId } = entry;
    const before = this.#wanted.get(instanceId) ?? [];
    for (const uid of new Set([...before, ...wants])) {
      const line = this.#line(uid);
      const pods = wants.filter((wanted) => wanted === uid).length;
      line.waiting = line.waiting.filter((other) => other.instanceId !== instanceId);
      if (pods > 0) line.waiting = [...line.waiting, { ...entry, pods }].sort(byUrgency);
      if (pods < before.filter((wanted) => wanted === uid).length) this.#wakeFront(uid);
    }
    if (wants.length > 0) this.#wanted.set(instanceId, wants);
    else this.#wanted.delete(instanceId);
  }

  /** Evicts, keeping the books of the pod's budget until the watch catches up. */
  async evict(pod: PodView, isUrgent: () => boolean): Promise<EvictionAnswer> {
    const [budget, ...others] = this.of(pod);
    if (budget === undefined || others.length > 0 || !pod.ready) return this.#context.cluster.evict(pod, isUrgent);
    const line = this.#line(budget.uid);
    line.busy = true;
    try {
      const answer = await this.#context.cluster.evict(pod, isUrgent);
      const disruptions = budget.disruptionsAllowed - disruptionsLeft(budget, line);
      if (answer.kind === "accepted") line.spent = { version: budget.version, disruptions: disruptions + 1 };
      if (answer.kind === "budget") line.spent = { version: budget.version, disruptions: Infinity };
      line.triedAtMs = this.#context.clock.now();
      if (answer.kind === "accepted") line.grantedAtMs = line.triedAtMs;
      return answer;
    } finally {
      line.busy = false;
      this.#wakeFront(budget.uid);
    }
  }

  #line(uid: string): Line {
    const line = this.#lines.get(uid) ?? { waiting: [], busy: false, triedAtMs: -Infinity, spent: undefined };
    if (this.#informer.items?.has(uid)) this.#lines.set(uid, line);
    return line;
  }

  /** Each node that takes its turn or leaves the line wakes the next. */
  #wakeFront(uid: string): void {
    const allowed = this.#informer.items?.get(uid)?.disruptionsAllowed ?? 0;
    for (const { instanceId } of this.#line(uid).waiting.slice(0, Math.max(1, allowed))) this.#wake(instanceId);
  }
}
