import type { PodView } from "../../../src/core/model/cluster.ts";
import { type App, isAvailable } from "../world/app.ts";
import type { PodAct } from "./acts.ts";
import type { Unseen } from "./lag.ts";
import { budgetsOf, fewestAvailable, fewestUnder, hasReplicas, sizeOf } from "./limits.ts";
import type { Rule } from "./rule.ts";

const sum = (counts: readonly number[]) => counts.reduce((total, count) => total + count, 0);

/** lastcall takes no Ready pod that its app's limit, or its PDB, needs. */
export const availability: Rule = ({ world, acts, exceptions, lag, harm, count }) => {
  const { api, clock, workloads } = world;
  const serves = (pod: PodView) => isAvailable(pod, workloads.appOf(pod), clock.now());
  const sharersOf = (app: App) =>
    app.sharedBudget
      ? [...workloads.apps.values()].filter(
          (each) => each !== workloads.apps.get(app.name) && each.sharedBudget?.name === app.sharedBudget.name,
        )
      : [];

  /** Says how the app, or its PDB, falls short without the pod. */
  function shortfall(pod: PodView, app: App, sharers: readonly App[], alsoServing: readonly PodView[] = []) {
    const leftOf = ({ name }: App) =>
      workloads.podsOf(name).filter((each) => each.uid !== pod.uid && serves(each)).length +
      alsoServing.filter(({ labels, uid }) => labels.app === name && uid !== pod.uid).length;
    const keeps = fewestAvailable(world, app, pod);
    if (leftOf(app) < keeps) return `left ${leftOf(app)} of ${app.replicas} available; it keeps ${keeps}`;
    for (const budget of budgetsOf(app)) {
      const apps = budget === app.sharedBudget?.budget ? [app, ...sharers] : [app];
      const [left, needed] = [sum(apps.map(leftOf)), fewestUnder(budget, sum(apps.map(sizeOf)))];
      if (left < needed) return `left ${left} available under a PDB that keeps ${needed}`;
    }
    return undefined;
  }

  /** Only its pods tell of an operator's app, and of a controller that shares a PDB. */
  function asItsPodsTell(app: App, isSharer: boolean): App {
    const pods = workloads.podsOf(app.name);
    const shown = pods.filter(({ stopping }) => !stopping).length + acts.unreplacedOf(app).length;
    const isHidden = app.kind === "Custom" || (isSharer && pods.every(({ containersExited }) => containersExited));
    return isHidden ? { ...app, replicas: Math.min(sizeOf(app), shown + (isSharer ? 0 : 1)) } : app;
  }

  function unseen({ pod, app, replica }: PodAct): Unseen | undefined {
    if (lag.hasJustBecome(replica, pod, ({ ready }) => ready)) return "the pod had only just started";
    const [lost, sharers] = [lag.lostPods(replica, serves), sharersOf(app)];
    if (!shortfall(pod, app, sharers, lost)) return "another pod had only just been lost";
    const smallest = sharers.map(
      (each) => [each, ...lag.earlierSpecs(replica, each)].sort((a, b) => sizeOf(a) - sizeOf(b))[0],
    );
    // A PDB is watched, and a quota is learnt of only by a refusal.
    const specs = [app, ...lag.earlierSpecs(replica, app).flatMap((spec) => [spec, { ...app, quota: spec.quota }])];
    if (specs.some((spec) => !shortfall(pod, spec, smallest, lost))) return "the app had only just changed";
    const told = smallest.map((each) => asItsPodsTell(each, true));
    return shortfall(pod, asItsPodsTell(app, false), told, lost) ? undefined : "its controller had yet to create a pod";
  }

  const excepted: PodAct[] = [];
  const isJudged = (pod: PodView, app: App) => pod.ready && hasReplicas(app) && !app.deleted;

  function judge(act: PodAct) {
    const { pod, app, node } = act;
    // What a release leaves on its node is judged with the release.
    if (!isJudged(pod, app) || acts.isReleased(node)) return;
    count("judged: evictions and deletions of Ready replicas");
    // A request for a best-effort pod may overtake one that was sent before it, while the app could still spare that pod.
    const overtakers = excepted.filter((each) => each.replica === act.replica && each.serial > act.serial);
    const text = shortfall(pod, app, sharersOf(app), overtakers.map((each) => each.pod).filter(serves));
    if (exceptions.isBestEffort(node, app, pod)) excepted.push(act);
    if (text) harm("apps-keep-limits", `taking ${pod.name} ${text}`, exceptions.forReplica(act) ?? unseen(act));
  }
  acts.on("taken", judge);
  // A PDB that allows nothing leaves the move to the operator, and the app then keeps its own limit.
  acts.on("cordoned", ({ app, ...act }) => {
    const budgets = app.budgets?.filter((budget) => fewestUnder(budget, sizeOf(app)) < sizeOf(app));
    judge({ ...act, app: { ...app, budgets } });
  });

  acts.on("released", ({ node, replica }) => {
    count("judged: releases");
    for (const pod of api.podsOn(node.name)) {
      const app = workloads.appOf(pod);
      const text = isJudged(pod, app) && !pod.stopping && shortfall(pod, app, sharersOf(app));
      if (!text) continue;
      const act = { pod, app, node, replica };
      const allowance = exceptions.forReplica(act) ?? unseen(act);
      const leftAs = allowance ? undefined : leftUnderPromiseOne(act);
      if (leftAs) count(`below the limit, by an exception to promise 1: ${leftAs}`);
      else harm("apps-keep-limits", `releasing ${node.name} under ${pod.name} ${text}`, allowance);
    }
  });

  /** The pods that no eviction can take off a node. */
  function leftUnderPromiseOne({ pod, replica }: PodAct) {
    if (pod.uid === replica.podUid) return "own-replica";
    const readable = { ...workloads.appOf(pod), fits: undefined };
    const fitsElsewhere = workloads.scheduler.nodesFor(pod, readable).some(({ name }) => name !== pod.nodeName);
    return pod.tolerations.length > 0 && fitsElsewhere ? "returned-pod" : undefined;
  }
  return undefined;
};
