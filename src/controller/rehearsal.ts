import { nameOf } from "../core/cluster.ts";
import { budgetBlocker } from "../core/drain/budget-rule.ts";
import { holdAnnotationOf } from "../core/drain/pod-rules.ts";
import { isWorkload } from "../core/drain/verdict.ts";
import { budgetsOf } from "../core/selectors.ts";
import { countOf, listOf } from "../core/text.ts";
import { SECOND_MS } from "../core/time.ts";
import { Effects } from "../runtime/effects.ts";
import { Wakeups } from "../runtime/wakeups.ts";
import { type Context, reportFailure } from "./context.ts";
import type { Snapshot } from "./controller.ts";
import { unclaimedHooks } from "./coverage.ts";
import { Inventory } from "./inventory.ts";
import { Nodes } from "./nodes.ts";
import { OpenHooks, type TrackedHook } from "./open-hooks.ts";
import { keepSweeping } from "./sweep.ts";

/** Another drainer may finish a node well within the usual half minute. */
const SWEEP_EVERY_MS = 5 * SECOND_MS;

/**
 * `run --dry-run`: says what the controller would do with each hook, and only reads. It takes no Lease, and leaves the
 * queue alone, since even receiving a message hides it from the drainer that is really in charge.
 */
export class Rehearsal {
  readonly stopped: Promise<void>;
  readonly #context: Context;
  readonly #nodes: Nodes;
  readonly #inventory: Inventory;
  readonly #hooks: OpenHooks;
  readonly #told = new WeakSet<TrackedHook>();

  constructor(context: Context) {
    const { clock, signal } = context;
    this.#context = context;
    this.#nodes = new Nodes(context);
    this.#inventory = new Inventory(context);
    this.#hooks = new OpenHooks(this.#inventory, context);
    const wakeups = new Wakeups<"pass">(clock, signal, () => {
      const untold = this.#hooks.all().filter((tracked) => tracked.state === "open" && !this.#told.has(tracked));
      if (untold.length > 0 && this.#nodes.known) effects.start("tell", () => this.#tell(untold));
    });
    const effects: Effects = new Effects({
      clock,
      wake: (atMs) => wakeups.wake("pass", atMs),
      onError: (_, error, failures) => reportFailure(context, error, failures),
    });
    this.#hooks.changed.add(() => wakeups.wake("pass"), signal);
    this.#nodes.changed.add((_, after) => after === undefined && wakeups.wake("pass"), signal);
    this.stopped = keepSweeping(this.#inventory, context, SWEEP_EVERY_MS);
  }

  snapshot(): Snapshot {
    const unclaimed = unclaimedHooks(this.#inventory).length;
    return {
      role: undefined,
      knowsNodes: this.#nodes.known,
      openHooks: 0,
      unclaimedHooks: unclaimed,
      launches: 0,
      departures: [],
    };
  }

  async #tell(untold: readonly TrackedHook[]): Promise<void> {
    const { cluster, report } = this.#context;
    const { items: budgets } = await cluster.budgets.list("cached");
    for (const tracked of untold) {
      const { instanceId, groupName: group, hook } = tracked;
      const node = this.#nodes.of(instanceId);
      const say = (text: string): void => report({ event: "DryRun", text, instanceId, group, node });
      if (hook.transition === "launch")
        say(`would complete hook ${hook.name} once the Node and its DaemonSets are Ready`);
      else if (node === undefined) say(`would complete hook ${hook.name}, since the instance has no Node`);
      else {
        const workload = (await cluster.pods({ on: "node", nodeName: node.name }).list("cached")).items.filter(
          isWorkload,
        );
        const names = workload.length > 0 ? ` (${listOf(workload.map(nameOf), 10)})` : "";
        say(`would fence the node, evict ${countOf(workload.length, "pod")}${names} and complete hook ${hook.name}`);
        for (const pod of workload) {
          const own = budgetsOf(pod, budgets);
          if (own.length > 1 || own[0]?.disruptionsAllowed === 0) say(`would wait: ${budgetBlocker(pod, own).text}`);
          if (holdAnnotationOf(pod)) say(`would wait: pod ${nameOf(pod)} is marked ${holdAnnotationOf(pod)}`);
        }
      }
      this.#told.add(tracked);
    }
  }
}
