import { byUrgency, type Candidate } from "../../core/admission.ts";
import type { BudgetView, PodView } from "../../core/cluster.ts";
import { type BudgetLine, disruptionsLeft, turnAtMs } from "../../core/drain/budget-line.ts";
import type { BudgetTurn } from "../../core/drain/view.ts";
import type { EvictionAnswer } from "../../core/ports.ts";
import { budgetsOf } from "../../core/selectors.ts";
import type { Context } from "../context.ts";
import { Mirror } from "../mirror.ts";

interface Line extends BudgetLine {
  waiting: (Candidate & { pods: number })[];
}

/** The cluster's disruption budgets, and the line of nodes that waits at each. */
export class Budgets {
  readonly #byNamespace = new Map<string, Map<string, BudgetView>>();
  readonly #lines = new Map<string, Line>();
  /** By instance id, the budgets at which it stands in line. */
  readonly #wanted = new Map<string, readonly string[]>();
  readonly #mirror: Mirror<BudgetView>;
  readonly #context: Context;
  readonly #wake: (instanceId: string) => void;

  constructor(context: Context, wake: (instanceId: string) => void, wakeNamespace: (namespace?: string) => void) {
    this.#context = context;
    this.#wake = wake;
    this.#mirror = new Mirror(context.cluster.budgets, context, {
      freshness: "consistent",
      onChange: (before, after) => {
        const budget = after ?? before;
        if (budget === undefined) return wakeNamespace();
        const inNamespace = this.#byNamespace.get(budget.namespace) ?? new Map<string, BudgetView>();
        if (after) inNamespace.set(budget.uid, after);
        else inNamespace.delete(budget.uid);
        if (inNamespace.size > 0) this.#byNamespace.set(budget.namespace, inNamespace);
        else this.#byNamespace.delete(budget.namespace);
        if (after === undefined) this.#lines.delete(budget.uid);
        wakeNamespace(budget.namespace);
      },
    });
  }

  /** True once the first list has either arrived or failed. Without it, evictions still get their answers. */
  get settled(): boolean {
    return this.#mirror.items !== undefined || this.#mirror.error !== undefined;
  }

  of(pod: PodView): BudgetView[] {
    return budgetsOf(pod, this.#byNamespace.get(pod.namespace)?.values() ?? []);
  }

  turnsOf(pod: PodView, candidate: Candidate): BudgetTurn[] {
    return this.of(pod).map((budget) => {
      const line = this.#line(budget.uid);
      let podsAhead = 0;
      for (const other of line.waiting) {
        if (other.instanceId === candidate.instanceId || byUrgency(other, candidate) > 0) break;
        podsAhead += other.pods;
      }
      return { ...budget, mayTryAtMs: turnAtMs(budget, line, podsAhead) };
    });
  }

  /** Replaces a node's places in line. `wants` names a budget once for each pod. */
  standInLine(candidate: Candidate, wants: readonly string[]): void {
    const { instanceId } = candidate;
    const before = this.#wanted.get(instanceId) ?? [];
    for (const uid of new Set([...before, ...wants])) {
      const line = this.#line(uid);
      const pods = wants.filter((wanted) => wanted === uid).length;
      line.waiting = line.waiting.filter((other) => other.instanceId !== instanceId);
      if (pods > 0) line.waiting = [...line.waiting, { ...candidate, pods }].sort(byUrgency);
      if (pods < before.filter((wanted) => wanted === uid).length) this.#wakeFront(uid);
    }
    if (wants.length > 0) this.#wanted.set(instanceId, wants);
    else this.#wanted.delete(instanceId);
  }

  /** Evicts, keeping the books of the pod's budget until the watch catches up. */
  async evict(pod: PodView): Promise<EvictionAnswer> {
    const [budget, ...others] = this.of(pod);
    if (budget === undefined || others.length > 0 || !pod.ready) return this.#context.cluster.evict(pod);
    const line = this.#line(budget.uid);
    line.busy = true;
    try {
      const answer = await this.#context.cluster.evict(pod);
      const disruptions = budget.disruptionsAllowed - disruptionsLeft(budget, line);
      if (answer.kind === "accepted") line.spent = { version: budget.version, disruptions: disruptions + 1 };
      if (answer.kind === "budget") line.spent = { version: budget.version, disruptions: Infinity };
      line.triedAtMs = this.#context.clock.now();
      return answer;
    } finally {
      line.busy = false;
      this.#wakeFront(budget.uid);
    }
  }

  #line(uid: string): Line {
    const line = this.#lines.get(uid) ?? { waiting: [], busy: false, triedAtMs: -Infinity, spent: undefined };
    if (this.#mirror.items?.has(uid)) this.#lines.set(uid, line);
    return line;
  }

  /** Each node that takes its turn or leaves the line wakes the next. */
  #wakeFront(uid: string): void {
    const allowed = this.#mirror.items?.get(uid)?.disruptionsAllowed ?? 0;
    for (const { instanceId } of this.#line(uid).waiting.slice(0, Math.max(1, allowed))) this.#wake(instanceId);
  }
}
