import type { Blocker } from "../core/blockers.ts";
import type { DaemonSetView, NodeView, PodView } from "../core/cluster.ts";
import { usableCapMs } from "../core/drain/deadline.ts";
import { isInWarmPool } from "../core/fleet.ts";
import { joinBlocker, joinVerdictNotBeforeMs } from "../core/joining.ts";
import type { Report } from "../core/reports.ts";
import { earliest, formatDuration, SECOND_MS } from "../core/time.ts";
import { Batcher } from "../runtime/batcher.ts";
import { Effects } from "../runtime/effects.ts";
import { Wakeups } from "../runtime/wakeups.ts";
import { reportFailure, scoped } from "./context.ts";
import { Narrator } from "./drain/narrator.ts";
import { Mirror } from "./mirror.ts";
import type { World } from "./world.ts";

const DAEMON_SETS_EVERY_MS = 5 * SECOND_MS;
/** A DaemonSet's status trails its pods. */
const SETTLES_AFTER_JOIN_MS = 15 * SECOND_MS;

interface Launch {
  effects: Effects;
  narrator: Narrator;
  blocker: Blocker | undefined;
  pods?: { nodeUid: string; mirror: Mirror<PodView>; stop(): void } | undefined;
}

/** Answers launch hooks: an instance enters service once its Node and the DaemonSets on it are Ready. */
export class Launches {
  readonly #launches = new Map<string, Launch>();
  readonly #joinedAtMs = new Map<string, number>();
  readonly #world: World;
  readonly #passes: Wakeups<string>;
  readonly #startedAtMs: number;
  #daemonSets: { items: DaemonSetView[]; readAtMs: number } | undefined;
  readonly #daemonSetReads = new Batcher(async () => {
    const readAtMs = this.#world.clock.now();
    this.#daemonSets = { items: await this.#world.cluster.daemonSets(), readAtMs };
  });

  constructor(world: World) {
    const { clock, signal, hooks, nodes } = world;
    this.#world = world;
    this.#startedAtMs = clock.now();
    this.#passes = new Wakeups(clock, signal, (instanceId) => this.#pass(instanceId));
    hooks.changed.add((instanceId) => this.#passes.wake(instanceId), signal);
    nodes.changed.add((before, after) => {
      const ids = before || after ? [(after ?? before)?.instanceId ?? ""] : this.#launches.keys();
      for (const instanceId of ids) if (this.#launches.has(instanceId)) this.#passes.wake(instanceId);
    }, signal);
    for (const instanceId of hooks.instanceIds()) this.#passes.wake(instanceId);
  }

  get count(): number {
    return this.#launches.size;
  }

  #pass(instanceId: string): void {
    const { hooks, inventory, nodes, clock, policy } = this.#world;
    const open = hooks.open(instanceId, "launch");
    const instance = inventory.instance(instanceId);
    if (open.length === 0 || instance === undefined) {
      this.#launches.get(instanceId)?.pods?.stop();
      this.#launches.delete(instanceId);
      return;
    }
    const launch = this.#launches.get(instanceId) ?? this.#begin(instanceId);
    if (isInWarmPool(instance)) {
      launch.effects.start("answer", () =>
        this.#admit(instanceId, "it is bound for the warm pool, so no Node is expected"),
      );
      return;
    }

    const nowMs = clock.now();
    const node = nodes.of(instanceId);
    this.#watchPods(instanceId, launch, node);
    if (node?.ready) {
      const rereadAtMs = (this.#daemonSets?.readAtMs ?? -Infinity) + DAEMON_SETS_EVERY_MS;
      if (nowMs < rereadAtMs) this.#passes.wake(instanceId, rereadAtMs);
      else launch.effects.start("daemonsets", () => this.#daemonSetReads.add());
    }
    launch.blocker = this.#blockerOf(instanceId, launch);
    if (launch.blocker === undefined) {
      launch.effects.start("answer", () => this.#admit(instanceId, "its Node and DaemonSets are Ready"));
      return;
    }

    const timeoutMs = earliest([policy.joinTimeoutMs, ...open.map(({ hook }) => usableCapMs(hook.capMs))]);
    const reachableSinceMs = nodes.reachableSinceMs(this.#startedAtMs);
    const giveUpAtMs = Math.max(
      hooks.openedAtMs(open) + timeoutMs,
      joinVerdictNotBeforeMs(reachableSinceMs, timeoutMs),
    );
    if (nowMs >= giveUpAtMs) launch.effects.start("answer", () => this.#abandonIfStillBlocked(instanceId, launch));
    else this.#passes.wake(instanceId, giveUpAtMs);
    this.#passes.wake(instanceId, launch.narrator.tell([launch.blocker], nowMs));
  }

  #begin(instanceId: string): Launch {
    const launch = {
      blocker: undefined,
      narrator: new Narrator((report) => this.#report(instanceId, report)),
      effects: new Effects({
        clock: this.#world.clock,
        wake: (atMs) => this.#passes.wake(instanceId, atMs),
        onError: (_, error, failures) => reportFailure(this.#world, error, failures, { instanceId }),
      }),
    };
    this.#launches.set(instanceId, launch);
    return launch;
  }

  #watchPods(instanceId: string, launch: Launch, node: NodeView | undefined): void {
    if (launch.pods?.nodeUid === node?.uid) return;
    launch.pods?.stop();
    launch.pods = undefined;
    if (node === undefined) return;
    const { context, stop } = scoped(this.#world);
    const pods = context.cluster.pods({ on: "node", nodeName: node.name });
    const mirror = new Mirror(pods, context, { freshness: "cached", onChange: () => this.#passes.wake(instanceId) });
    launch.pods = { nodeUid: node.uid, mirror, stop };
  }

  #blockerOf(instanceId: string, launch: Launch): Blocker | undefined {
    const { nodes, clock } = this.#world;
    for (const [id, atMs] of this.#joinedAtMs)
      if (clock.now() > atMs + SETTLES_AFTER_JOIN_MS) this.#joinedAtMs.delete(id);
    const node = nodes.of(instanceId);
    const isUnsettled = ({ ready, instanceId = "" }: NodeView): boolean =>
      !ready || this.#launches.has(instanceId) || this.#joinedAtMs.has(instanceId);
    const pods = launch.pods?.mirror.items;
    const isRecent = clock.now() < (this.#daemonSets?.readAtMs ?? -Infinity) + 2 * DAEMON_SETS_EVERY_MS;
    return joinBlocker({
      node,
      pods: pods && [...pods.values()],
      daemonSets: isRecent ? this.#daemonSets?.items : undefined,
      unsettledNodes: node?.ready ? nodes.all().filter(isUnsettled) : [],
    });
  }

  async #admit(instanceId: string, why: string): Promise<void> {
    const { hooks, clock } = this.#world;
    this.#joinedAtMs.set(instanceId, clock.now());
    if (await hooks.complete(hooks.open(instanceId, "launch"), "CONTINUE")) {
      this.#report(instanceId, { event: "Joined", text: `${why}; completed the launch hook` });
    }
  }

  async #abandonIfStillBlocked(instanceId: string, launch: Launch): Promise<void> {
    const { hooks, nodes, inventory, clock } = this.#world;
    await nodes.mirror.reload();
    const node = nodes.of(instanceId);
    this.#watchPods(instanceId, launch, node);
    if (node?.ready) await Promise.all([launch.pods?.mirror.reload(), this.#daemonSetReads.add()]);
    const blocker = this.#blockerOf(instanceId, launch);
    const open = hooks.open(instanceId, "launch");
    const waited = open.length > 0 && formatDuration(clock.now() - hooks.openedAtMs(open));
    if (blocker === undefined || !(await hooks.complete(open, "ABANDON"))) return;
    this.#report(instanceId, { event: "JoinFailed", text: `abandoned the launch: after ${waited}, ${blocker.text}` });
    await inventory.rereadGroup(open[0]?.groupName ?? "");
  }

  #report(instanceId: string, report: Report): void {
    const { inventory, nodes } = this.#world;
    this.#world.report({
      instanceId,
      group: inventory.instance(instanceId)?.groupName,
      node: nodes.of(instanceId),
      ...report,
    });
  }
}
