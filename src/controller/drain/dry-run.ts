import { reportFailure } from "../../cache/loop.ts";
import { Nodes } from "../../cache/nodes.ts";
import { withAnswers } from "../../cache/sources.ts";
import { isBestEffortGroup } from "../../core/drain/annotations.ts";
import { daemonCandidates, isToBeStopped } from "../../core/drain/daemon-pods.ts";
import { type OutlookFacts, outlookOf } from "../../core/drain/outlook.ts";
import type { Preview } from "../../core/drain/preview.ts";
import { previewDrain } from "../../core/drain/preview.ts";
import { EXCEPTION_REASONS } from "../../core/drain/verdict.ts";
import type { Blocker } from "../../core/model/blockers.ts";
import type { BudgetView, NodeView, PodView } from "../../core/model/cluster.ts";
import { nameOf } from "../../core/model/cluster.ts";
import { messageOf } from "../../core/model/errors.ts";
import { countOf, listOf } from "../../core/model/text.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { budgetsOf } from "../../core/scheduling/selectors.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Context } from "../context.ts";
import type { Snapshot } from "../controller.ts";
import { Coverage } from "../hooks/coverage.ts";
import { Inventory } from "../hooks/inventory.ts";
import { OpenHooks, type TrackedHook } from "../hooks/open-hooks.ts";
import { keepSweeping } from "../hooks/sweep.ts";
import { groupFacts } from "../leader/groups.ts";

/** Another drainer may finish a node well within the usual half minute. */
const SWEEP_EVERY_MS = 5 * SECOND_MS;

/**
 * `run --dry-run`: says what the controller would do with each hook, and only reads. It takes no Lease, and leaves the
 * queue alone, since even receiving a message hides it from the drainer that is really in charge.
 */
export class DryRun {
  readonly stopped: Promise<void>;
  readonly #context: Context;
  readonly #nodes: Nodes;
  readonly #inventory: Inventory;
  readonly #hooks: OpenHooks;
  readonly #coverage: Coverage;
  readonly #told = new WeakSet<TrackedHook>();

  constructor(context: Context) {
    const { signal } = context;
    this.#context = context;
    this.#nodes = new Nodes(context);
    this.#inventory = new Inventory(context);
    this.#hooks = new OpenHooks(this.#inventory, context);
    this.#coverage = new Coverage(this.#inventory, this.#nodes, context);
    const reconciler: Reconciler<"hooks"> = new Reconciler(context, {
      reconcile: () => {
        const untold = this.#hooks.all().filter((tracked) => tracked.state === "open" && !this.#told.has(tracked));
        if (untold.length > 0 && this.#nodes.known) reconciler.start("hooks", "tell", () => this.#tell(untold));
        return undefined;
      },
      onError: (_, error, failures) => reportFailure(context, error, failures),
    });
    this.#hooks.changed.add(() => reconciler.enqueue("hooks"), signal);
    this.#nodes.changed.add((_, after) => after === undefined && reconciler.enqueue("hooks"), signal);
    this.stopped = keepSweeping(this.#inventory, context, SWEEP_EVERY_MS);
  }

  snapshot(): Snapshot {
    return {
      role: undefined,
      knowsNodes: this.#nodes.known,
      openHooks: 0,
      unclaimedHooks: this.#coverage.unclaimedHooks,
      unprotectedGroups: this.#coverage.unprotected().length,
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
        const { evicted, blockers, surged, held, skipped, warnings, daemons } = await this.#preview(node, budgets);
        const names = evicted.length > 0 ? ` (${listOf(evicted.map(nameOf), 10)})` : "";
        const waits = blockers.length > 0 ? `, wait for ${blockers.length} more` : "";
        say(
          `would cordon and taint the node, evict ${countOf(evicted.length, "pod")}${names}${waits} and complete hook ${hook.name}`,
        );
        const isHeld = ({ pod, text }: Blocker): boolean =>
          held.some((each) => (pod ? each.pod === pod : each.text === text));
        for (const { text } of blockers.filter((each) => !isHeld(each))) say(`would wait: ${text}`);
        for (const pod of surged) say(`would start a copy of pod ${nameOf(pod)} first`);
        for (const { text, advice } of held) say(`would wait: ${text}${advice ? `; ${advice}` : ""}`);
        for (const pod of daemons) say(`would evict DaemonSet pod ${nameOf(pod)} last, once the node is empty`);
        for (const pod of skipped) say(`would leave pod ${nameOf(pod)} on the node: ${EXCEPTION_REASONS.skipped}`);
        for (const text of warnings) say(`would warn: ${text}`);
      }
      this.#told.add(tracked);
    }
  }

  async #preview(node: NodeView, budgets: readonly BudgetView[]): Promise<Preview & { daemons: PodView[] }> {
    const { cluster, policy, clock, report, identity } = this.#context;
    const { items: pods } = await cluster.pods({ on: "node", nodeName: node.name }).list("cached");
    const fleet: OutlookFacts = {
      nodes: this.#nodes.all(),
      groups: groupFacts({ inventory: this.#inventory, nodes: this.#nodes, policy, clock }),
      departureOf: (instanceId) => (this.#hooks.open(instanceId, "terminate").length > 0 ? "occupied" : undefined),
      firstSeenAtMs: (instanceId) => this.#inventory.firstSeenAtMs(instanceId),
    };
    const facts = {
      ...{ node, pods, outlook: outlookOf(fleet, policy, clock.now()) },
      budgetsOf: (pod: PodView): BudgetView[] => budgetsOf(pod, budgets),
      isBestEffort: isBestEffortGroup(
        this.#inventory.group(this.#inventory.instance(node.instanceId ?? "")?.groupName)?.group,
      ),
    };
    const onError = (error: unknown): void =>
      report({ event: "CallFailed", text: `${messageOf(error)}; going on without it` });
    const candidates = daemonCandidates({ node, pods, ownPod: identity.pod }, policy);
    return withAnswers(
      cluster,
      (inquiry) => ({
        ...previewDrain(facts, policy, inquiry.ask, clock.now()),
        daemons: candidates.filter((pod) => isToBeStopped(pod, inquiry.ask)),
      }),
      onError,
    );
  }
}
