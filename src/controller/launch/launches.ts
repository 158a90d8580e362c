import { Informer } from "../../cache/informer.ts";
import { reportFailure, scoped } from "../../cache/loop.ts";
import { type DaemonSetList, daemonSetsDueAtMs, launchHookVerdictOf, whyJoined } from "../../core/join/launch-hook.ts";
import type { JoinVerdict } from "../../core/join/verdict.ts";
import type { Startup } from "../../core/model/capacity.ts";
import type { NodeView, PodView } from "../../core/model/cluster.ts";
import { type Instance, isInWarmPool } from "../../core/model/fleet.ts";
import type { Report } from "../../core/model/reports.ts";
import { formatDuration, SECOND_MS } from "../../core/model/time.ts";
import { Batcher } from "../../runtime/batcher.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import { startupOf } from "../leader/groups.ts";
import { ProgressReporter } from "../telemetry/progress-reporter.ts";

/** A DaemonSet's status trails its pods. */
const SETTLES_AFTER_JOIN_MS = 15 * SECOND_MS;
/** At once. Thousands more would queue for minutes on old verdicts, with every empty node's release behind them. */
const MOST_ADMISSIONS = 64;

interface Launch {
  progress: ProgressReporter;
  pods?: { nodeUid: string; informer: Informer<PodView>; stop(): void } | undefined;
}

/** Answers launch hooks: an instance enters service once its Node and the DaemonSets on it are Ready. */
export class Launches {
  readonly #launches = new Map<string, Launch>();
  /** Oldest first. */
  readonly #joinedAtMs = new Map<string, number>();
  readonly #deps: LeaderDeps;
  readonly #reconciler: Reconciler<string>;
  readonly #startedAtMs: number;
  #daemonSets: DaemonSetList | undefined;
  readonly #daemonSetReads = new Batcher(async () => {
    const readAtMs = this.#deps.clock.now();
    this.#daemonSets = { items: await this.#deps.cluster.daemonSets(), readAtMs };
  });

  constructor(deps: LeaderDeps) {
    const { clock, signal, hooks, nodes } = deps;
    this.#deps = deps;
    this.#startedAtMs = clock.now();
    this.#reconciler = new Reconciler(deps, {
      reconcile: (instanceId) => this.#reconcile(instanceId),
      onError: (instanceId, error, failures) => reportFailure(deps, error, failures, { instanceId }),
    });
    hooks.changed.add((instanceId) => this.#reconciler.enqueue(instanceId), signal);
    nodes.changed.add((before, after) => {
      const ids = before || after ? [(after ?? before)?.instanceId ?? ""] : this.#launches.keys();
      for (const instanceId of ids) if (this.#launches.has(instanceId)) this.#reconciler.enqueue(instanceId);
    }, signal);
    for (const instanceId of hooks.instanceIds()) this.#reconciler.enqueue(instanceId);
  }

  get count(): number {
    return this.#launches.size;
  }

  #reconcile(instanceId: string): undefined {
    const { hooks, inventory, clock } = this.#deps;
    const instance = inventory.instance(instanceId);
    if (hooks.open(instanceId, "launch").length === 0 || instance === undefined) {
      this.#launches.get(instanceId)?.pods?.stop();
      this.#launches.delete(instanceId);
      this.#reconciler.forget(instanceId);
      return;
    }
    const launch = this.#launches.get(instanceId) ?? this.#begin(instanceId);
    if (!isInWarmPool(instance)) this.#observe(instanceId, launch);
    const verdict = this.#verdictOf(instance, launch);
    if (verdict.state === "joined") {
      const admit = (): Promise<void> => this.#admit(instance, verdict.despite);
      this.#reconciler.start(instanceId, "answer", admit, { mostAtOnce: MOST_ADMISSIONS });
      return;
    }
    if (verdict.state === "joining") this.#reconciler.enqueue(instanceId, verdict.untilMs);
    else this.#reconciler.start(instanceId, "answer", () => this.#abandonIfStillBlocked(instance, launch));
    const blocker = { kind: "joining", text: verdict.reason } as const;
    this.#reconciler.enqueue(instanceId, launch.progress.tell([blocker], clock.now()));
  }

  #begin(instanceId: string): Launch {
    const launch = {
      progress: new ProgressReporter((report) => this.#report(instanceId, report)),
    };
    this.#launches.set(instanceId, launch);
    return launch;
  }

  #observe(instanceId: string, launch: Launch): void {
    const { nodes, clock } = this.#deps;
    const node = nodes.of(instanceId);
    this.#watchPods(instanceId, launch, node);
    if (!node?.ready) return;
    const dueAtMs = daemonSetsDueAtMs(this.#daemonSets);
    if (clock.now() < dueAtMs) this.#reconciler.enqueue(instanceId, dueAtMs);
    else this.#reconciler.start(instanceId, "daemonsets", () => this.#daemonSetReads.add());
  }

  #watchPods(instanceId: string, launch: Launch, node: NodeView | undefined): void {
    if (launch.pods?.nodeUid === node?.uid) return;
    launch.pods?.stop();
    launch.pods = undefined;
    if (node === undefined) return;
    const { context, stop } = scoped(this.#deps);
    const pods = context.cluster.pods({ on: "node", nodeName: node.name });
    const informer = new Informer(pods, context, {
      freshness: "cached",
      onChange: () => this.#reconciler.enqueue(instanceId),
    });
    launch.pods = { nodeUid: node.uid, informer, stop };
  }

  #verdictOf(instance: Instance, launch: Launch): JoinVerdict {
    const { hooks, nodes, clock, policy } = this.#deps;
    for (const [id, atMs] of this.#joinedAtMs) {
      if (clock.now() <= atMs + SETTLES_AFTER_JOIN_MS) break;
      this.#joinedAtMs.delete(id);
    }
    const node = nodes.of(instance.id);
    const isUnsettled = ({ ready, instanceId = "" }: NodeView): boolean =>
      !ready || this.#launches.has(instanceId) || this.#joinedAtMs.has(instanceId);
    const pods = launch.pods?.informer.items;
    const open = hooks.open(instance.id, "launch");
    const facts = {
      instance,
      node,
      startup: (): Startup | undefined => (node?.ready ? startupOf(instance, this.#deps) : undefined),
      pods: pods && [...pods.values()],
      daemonSets: this.#daemonSets,
      unsettledNodes: (): NodeView[] => nodes.all().filter(isUnsettled),
      hooks: open.map(({ hook }) => hook),
      openedAtMs: hooks.openedAtMs(open),
      reachableSinceMs: nodes.reachableSinceMs(this.#startedAtMs),
      joinTimeoutMs: policy.joinTimeoutMs,
    };
    return launchHookVerdictOf(facts, clock.now());
  }

  async #admit(instance: Instance, despite: string | undefined): Promise<void> {
    const instanceId = instance.id;
    const { hooks, clock } = this.#deps;
    this.#joinedAtMs.delete(instanceId);
    this.#joinedAtMs.set(instanceId, clock.now());
    if (!(await hooks.complete(hooks.open(instanceId, "launch"), "CONTINUE"))) return;
    const outcome = "completed the launch hook";
    if (despite === undefined)
      this.#report(instanceId, { event: "Joined", text: `${whyJoined(instance)}; ${outcome}` });
    else
      this.#report(instanceId, {
        event: "JoinIncomplete",
        text: `${despite}, which another machine would not mend; ${outcome}`,
      });
  }

  async #abandonIfStillBlocked(instance: Instance, launch: Launch): Promise<void> {
    const instanceId = instance.id;
    const { hooks, nodes, inventory, clock } = this.#deps;
    await nodes.informer.reload();
    const node = nodes.of(instanceId);
    this.#watchPods(instanceId, launch, node);
    if (node?.ready) await Promise.all([launch.pods?.informer.reload(), this.#daemonSetReads.add()]);
    const verdict = this.#verdictOf(instance, launch);
    const open = hooks.open(instanceId, "launch");
    const waited = open.length > 0 && formatDuration(clock.now() - hooks.openedAtMs(open));
    if (verdict.state === "joined" || !(await hooks.complete(open, "ABANDON"))) return;
    this.#report(instanceId, { event: "JoinFailed", text: `abandoned the launch: after ${waited}, ${verdict.reason}` });
    await inventory.rereadGroup(open[0]?.groupName ?? "");
  }

  #report(instanceId: string, report: Report): void {
    const { inventory, nodes } = this.#deps;
    this.#deps.report({
      instanceId,
      group: inventory.instance(instanceId)?.groupName,
      node: nodes.of(instanceId),
      ...report,
    });
  }
}
