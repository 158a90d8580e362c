import { reportFailure } from "../../cache/loop.ts";
import { CONTROLS, pausedUntilMs } from "../../core/controls/controls.ts";
import { controlPlaneOf } from "../../core/drain/control-plane.ts";
import type { Outlook } from "../../core/drain/outlook.ts";
import { presentOutlook } from "../../core/drain/preview.ts";
import type { GroupState, Member } from "../../core/model/capacity.ts";
import type { BudgetView, NodeView, PodView } from "../../core/model/cluster.ts";
import { isInService } from "../../core/model/fleet.ts";
import type { Ask } from "../../core/model/queries.ts";
import { earliest, MINUTE_MS } from "../../core/model/time.ts";
import { illnessOf, isEpidemic, isReplacementRequested } from "../../core/replacement/due.ts";
import { type Objection, objectionToReplacing } from "../../core/replacement/obstacles.ts";
import type { GroupWork, ReplacementPlan } from "../../core/replacement/plan.ts";
import { planReplacements } from "../../core/replacement/plan.ts";
import type { PassedOver, StartedReplacement } from "../../core/replacement/record.ts";
import { REPLACEMENTS, REQUEST_SHOWS_WITHIN_MS, stillUnderWay } from "../../core/replacement/record.ts";
import { MAX_AGE_TAG, ORDER_TAG, rulesOf, WINDOW_TAG } from "../../core/replacement/rules.ts";
import { AUTO_REFRESH_TAG } from "../../core/rollout/auto-refresh.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Budgets } from "../drain/budgets.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { soonAtMs } from "../leader/deps.ts";
import { controlPlaneFacts, groupStates } from "../leader/groups.ts";
import type { Verdicts } from "../verdict/verdicts.ts";
import { AutoRefresh } from "./auto-refresh.ts";

const EXAMINE_AGAIN_MS = 2 * MINUTE_MS;
const MOST_PASSED_OVER_STORED = 20;
const POLICY_TAGS = [MAX_AGE_TAG, WINDOW_TAG, ORDER_TAG, AUTO_REFRESH_TAG];

/** Replaces nodes that are too old, unhealthy, asked for or drifted, by having their ASGs terminate them. */
export class Replacements {
  /** How many nodes the policy wants replaced, and has not started on. */
  dueCount = 0;
  readonly #deps: LeaderDeps;
  readonly #verdicts: Verdicts;
  readonly #budgets: Budgets;
  readonly #autoRefresh: AutoRefresh;
  readonly #reconciler: Reconciler<"policy">;
  /** Ahead of the Lease, which a change takes a renewal to reach. */
  #started: StartedReplacement[];
  /** By instance id. */
  readonly #passedOver = new Map<string, PassedOver & { untilMs: number }>();
  readonly #busyAtMs = new Map<string, number>();
  #said = new Set<string>();

  constructor(verdicts: Verdicts, budgets: Budgets, deps: LeaderDeps) {
    const { signal, inventory, nodes, lease } = deps;
    this.#deps = deps;
    this.#verdicts = verdicts;
    this.#budgets = budgets;
    this.#autoRefresh = new AutoRefresh(verdicts, budgets, deps, this.#soon);
    this.#started = lease.get(REPLACEMENTS).started;
    this.#reconciler = new Reconciler(deps, {
      reconcile: () => this.#reconcile(),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
    for (const source of [inventory.becameKnown, inventory.groupChanged, inventory.instanceChanged, lease.changed])
      source.add(this.#soon, signal);
    const gistOf = (node: NodeView | undefined): unknown =>
      node && `${illnessOf(node)?.reason} ${isReplacementRequested(node)}`;
    nodes.changed.add((before, after) => (!after || gistOf(before) !== gistOf(after)) && this.#soon(), signal);
    this.#soon();
  }

  readonly #soon = (): void => {
    this.#reconciler.enqueue("policy", soonAtMs(this.#deps));
  };

  get #isInUse(): boolean {
    const { policy, inventory, lease } = this.#deps;
    const { started, passedOver } = lease.get(REPLACEMENTS);
    const hasFlags =
      policy.maxNodeAgeMs !== undefined || policy.repairAfterMs !== undefined || policy.allowReplaceRequests;
    const hasTags = inventory.groups().some(({ group }) => POLICY_TAGS.some((key) => key in group.tags));
    return hasFlags || hasTags || this.dueCount + started.length + passedOver.length > 0;
  }

  #reconcile(): number | undefined {
    const { nodes, inventory, cache, lease, policy, clock } = this.#deps;
    if (!nodes.known || !inventory.known || !this.#isInUse) return undefined;
    const nowMs = clock.now();
    for (const { group } of this.#started) this.#busyAtMs.set(group, nowMs);
    this.#started = stillUnderWay(this.#started, (id) => inventory.instance(id), nowMs);

    const budgetsOf = (pod: PodView): BudgetView[] => this.#budgets.of(pod);
    const states = [...groupStates(this.#deps).values()];
    const controlPlane = controlPlaneOf(controlPlaneFacts(this.#deps));
    let outlook: Outlook | undefined;
    const objectionTo = (member: Member, state: GroupState, ask: Ask): Objection => {
      if (!this.#budgets.known) return "pending";
      outlook ??= presentOutlook(nodes.all(), states, policy, nowMs);
      return objectionToReplacing(member, state, { ask, budgetsOf, outlook, policy, nowMs });
    };
    const plan = cache.decide(this.#soon, (ask) =>
      planReplacements(
        {
          groups: states.map((state) => this.#workOf(state)),
          started: this.#started,
          controls: lease.get(CONTROLS),
          isClusterIll: isEpidemic(nodes.all(), policy, nowMs),
          controlPlane,
          isPassedOver: (instanceId) => nowMs < (this.#passedOver.get(instanceId)?.untilMs ?? 0),
          objectionTo: (member, state) => objectionTo(member, state, ask),
        },
        policy,
        nowMs,
      ),
    );
    this.dueCount = plan.due.length;
    this.#tell(plan, nowMs);
    for (const name of plan.refresh)
      this.#reconciler.start("policy", `refresh ${name}`, () => this.#autoRefresh.start(name));
    for (const due of plan.replace) this.#reconciler.start("policy", due.instanceId, () => this.#replace(due));
    if (!lease.holds(REPLACEMENTS, this.#record())) this.#reconciler.start("policy", "save", () => this.#save());
    const timesMs = [
      ...this.#allPassedOver().map(({ untilMs }) => untilMs),
      ...this.#started.map(({ at }) => at + REQUEST_SHOWS_WITHIN_MS),
    ];
    return earliest([plan.wakeAtMs, ...timesMs.filter((atMs) => atMs > nowMs)]);
  }

  #workOf(state: GroupState): GroupWork {
    const { name } = state.group;
    return {
      ...state,
      rules: rulesOf(state.group, this.#deps.policy),
      hasDrainHook: !!this.#deps.inventory.group(name)?.ourHooks.some(({ transition }) => transition === "terminate"),
      drift: this.#autoRefresh.driftOf(state),
      isBraked: this.#verdicts.isStopping(name),
      hasFailedNodes: this.#verdicts.stopOf(name) !== undefined,
      busyAtMs: this.#busyAtMs.get(name) ?? 0,
    };
  }

  #tell({ notes, passOver, replace, due }: ReplacementPlan, nowMs: number): void {
    const { report } = this.#deps;
    for (const note of notes) if (!this.#said.has(note.text)) report(note);
    this.#said = new Set(notes.map(({ text }) => text));

    const waiting = new Set(due.map(({ instanceId }) => instanceId));
    for (const { instanceId } of replace) waiting.delete(instanceId);
    for (const instanceId of this.#passedOver.keys()) if (!waiting.has(instanceId)) this.#passedOver.delete(instanceId);
    for (const { instanceId, node, cause, reason, objection } of passOver) {
      const known = this.#passedOver.get(instanceId);
      const text = `the node is due because ${reason}, but is passed over for now: ${objection}`;
      if (known?.reason !== objection) report({ event: "PassedOver", text, instanceId, node, cause });
      this.#passedOver.set(instanceId, {
        instanceId,
        cause,
        reason: objection,
        since: known?.since ?? nowMs,
        untilMs: nowMs + EXAMINE_AGAIN_MS,
      });
    }
    if (passOver.length > 0) this.#soon();
  }

  #record(): ReturnType<typeof REPLACEMENTS.of> {
    return { v: 1, started: this.#started, passedOver: this.#allPassedOver().slice(0, MOST_PASSED_OVER_STORED) };
  }

  #allPassedOver(): (PassedOver & { untilMs: number })[] {
    return [...this.#autoRefresh.passedOver.values(), ...this.#passedOver.values()];
  }

  #save(): Promise<void> {
    return this.#deps.lease.save(REPLACEMENTS, this.#record());
  }

  async #replace({ instanceId, group, node, cause, reason }: ReplacementPlan["replace"][number]): Promise<void> {
    const { inventory, nodes, fleet, lease, clock, signal, report } = this.#deps;
    this.#started = [...this.#started, { instanceId, group, cause, at: clock.now() }];
    // Only the holder of the Lease can save, so two replicas never both start one.
    await this.#save();
    const [fresh] = await Promise.all([nodes.reread(node), inventory.rereadInstance(instanceId)]);
    const instance = inventory.instance(instanceId);
    const isMoot =
      fresh === undefined ||
      (cause === "repair" && !illnessOf(fresh)) ||
      !isInService(instance) ||
      instance?.protectedFromScaleIn;
    if (isMoot || signal.aborted || clock.now() < pausedUntilMs(lease.get(CONTROLS), instanceId)) return;
    await fleet.terminate(instanceId, "replace");
    report({
      event: "Replacing",
      text: `asked its ASG to replace it, because ${reason}`,
      instanceId,
      group,
      node,
      cause,
    });
    await inventory.rereadInstance(instanceId);
  }
}
