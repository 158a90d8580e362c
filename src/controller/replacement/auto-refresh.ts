import { podsOn } from "../../cache/pods-on.ts";
import { withAnswers } from "../../cache/sources.ts";
import { presentOutlook } from "../../core/drain/preview.ts";
import type { GroupState } from "../../core/model/capacity.ts";
import type { BudgetView, NodeView, PodView } from "../../core/model/cluster.ts";
import { MINUTE_MS } from "../../core/model/time.ts";
import { objectionToRefreshing } from "../../core/replacement/obstacles.ts";
import type { GroupWork } from "../../core/replacement/plan.ts";
import type { PassedOver } from "../../core/replacement/record.ts";
import { AUTO_REFRESH_RECORD_TAG, autoRefreshOf, wantsAutoRefresh } from "../../core/rollout/auto-refresh.ts";
import { isOutdated } from "../../core/rollout/drift.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import { isSuspect } from "../../core/verdict/brake.ts";
import type { Budgets } from "../drain/budgets.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { groupStates } from "../leader/groups.ts";
import type { Verdicts } from "../verdict/verdicts.ts";

/** Each look reads the pods of every drifted node. */
const EXAMINE_AGAIN_MS = 10 * MINUTE_MS;

/** The refresh of a group that asks for one by tag, when its instances drift from what it launches. */
export class AutoRefresh {
  readonly #deps: LeaderDeps;
  readonly #wake: () => void;
  readonly #verdicts: Verdicts;
  readonly #budgets: Budgets;
  /** By group name, the node that keeps its refresh from starting. */
  readonly passedOver = new Map<string, PassedOver & { untilMs: number }>();

  constructor(verdicts: Verdicts, budgets: Budgets, deps: LeaderDeps, wake: () => void) {
    this.#budgets = budgets;
    this.#verdicts = verdicts;
    this.#deps = deps;
    this.#wake = wake;
  }

  driftOf(state: GroupState): GroupWork["drift"] {
    const decision = this.#decide(state);
    const { name } = state.group;
    if (decision === undefined) this.passedOver.delete(name);
    if (this.#deps.clock.now() < (this.passedOver.get(name)?.untilMs ?? 0)) return undefined;
    return typeof decision === "object" ? (this.#budgets.known ? "drifted" : "pending") : decision;
  }

  async start(groupName: string): Promise<void> {
    const { inventory, fleet, signal, report } = this.#deps;
    await inventory.rereadGroup(groupName);
    const state = groupStates(this.#deps).get(groupName);
    const decision = state && this.#decide(state);
    if (state === undefined || typeof decision !== "object") return;
    if (!(await this.#couldDrain(nodesOf(decision.leaving), state)) || signal.aborted) return;
    await fleet.tag(groupName, AUTO_REFRESH_RECORD_TAG, decision.record);
    await fleet.startRefresh(groupName, decision.request);
    report({
      event: "RefreshStarted",
      group: groupName,
      text: `started a refresh of ${groupName}, whose instances had drifted`,
    });
    await inventory.rereadGroup(groupName);
  }

  async #couldDrain(leaving: readonly NodeView[], state: GroupState): Promise<boolean> {
    const { cluster, nodes, policy, clock, report } = this.#deps;
    const { name: group } = state.group;
    const [pods, nowMs] = [await podsOn(leaving, cluster), clock.now()];
    const facts = {
      ...{ pods, policy, nowMs, isRemedy: this.#verdicts.stopOf(group) !== undefined },
      outlook: presentOutlook(nodes.all(), [...groupStates(this.#deps).values()], policy, nowMs),
      budgetsOf: (pod: PodView): BudgetView[] => this.#budgets.of(pod),
    };
    const objection = await withAnswers(cluster, ({ ask }) => objectionToRefreshing(leaving, state, { ...facts, ask }));
    const known = this.passedOver.get(group);
    this.passedOver.delete(group);
    if (objection === undefined) return true;
    const { node, reason } = objection;
    const { instanceId = "" } = node;
    const text = `${group} has drifted, but is not refreshed for now because of this node: ${reason}`;
    if (known?.reason !== reason) report({ event: "PassedOver", text, instanceId, node, group });
    const [since, untilMs] = [known?.since ?? nowMs, clock.now() + EXAMINE_AGAIN_MS];
    this.passedOver.set(group, { instanceId, cause: "drift", reason, since, untilMs });
    return false;
  }

  #decide({ group, refresh, members }: GroupState): ReturnType<typeof autoRefreshOf> | "pending" {
    const { cache, policy } = this.#deps;
    if (!wantsAutoRefresh(group, refresh)) return undefined;
    const target = cache.askOnce(this.#wake)("launchTarget", group.name, group.launch, refresh?.id);
    if (typeof target === "string") return target === "pending" ? target : undefined;
    const brake = this.#verdicts.stopOf(group.name);
    // Under a brake, only another image than the one that failed is worth a refresh.
    if (brake && members.some((member) => isSuspect(member, brake) && !isOutdated(member.instance, target)))
      return undefined;
    // Nobody watches this canary, so the checkpoint lasts until a failure to join would have been noticed.
    return autoRefreshOf(group, refresh, members, target, 2 * policy.joinTimeoutMs, policy);
  }
}
