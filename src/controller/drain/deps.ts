import type { Outlook } from "../../core/drain/outlook.ts";
import type { QueueEntry } from "../../core/drain/queue.ts";
import type { DrainTrigger } from "../../core/drain/trigger.ts";
import type { VerdictFacts } from "../../core/drain/verdict.ts";
import type { DepartureView } from "../../core/drain/view.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import type { Report } from "../../core/model/reports.ts";
import type { Reconciler } from "../../runtime/reconciler.ts";
import type { AppWatch } from "../history/app-watch.ts";
import type { Summaries } from "../history/summaries.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import type { Verdicts } from "../verdict/verdicts.ts";
import type { Budgets } from "./budgets.ts";
import type { Disruptions } from "./disruptions.ts";
import type { Moves } from "./moves.ts";
import type { NodeConditions } from "./node-conditions.ts";

/** What departures share with one another. */
export interface DrainDeps extends LeaderDeps {
  /** Keyed by instance id. */
  reconciler: Reconciler<string>;
  budgets: Budgets;
  disruptions: Disruptions;
  /** Apart from the evictions, since a pod can be evicted before any watch has shown its surge. */
  surges: Disruptions;
  /** The pods that their operators may be about to restart, since their nodes have just been cordoned. */
  cordons: Disruptions;
  noteCordon(pods: readonly PodView[]): void;
  moves: Moves;
  summaries: Summaries;
  apps: AppWatch;
  verdicts: Verdicts;
  conditions: NodeConditions;
  outlook(): Outlook;
  /** How long a node's plan stands before news of other nodes' pods has it made again. */
  replanGapMs(): number;
  /** Whether the group has fewer instances, besides those that are leaving, than it wants. */
  isShort(groupName: string | undefined): boolean;
  hasBegunToLeave(instanceId: string): boolean;
  othersWaiting(instanceId: string): boolean;
}

/** What an action may see of its departure. The functions give the present value, which can change during a call. */
export interface ActionContext {
  deps: DrainDeps;
  instanceId: string;
  trigger(): DrainTrigger;
  entry(): QueueEntry;
  viewOf(node: NodeView): DepartureView & VerdictFacts;
  report(report: Report): void;
  reportOnce(report: Report): void;
}
