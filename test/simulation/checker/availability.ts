import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { SECOND } from "../world/clock.ts";
import type { Replica } from "../world/replica.ts";
import type { World } from "../world/world.ts";
import { historiesOf } from "./app-history.ts";
import { Capacity } from "./capacity.ts";
import { isReleasedByOperator } from "./controls.ts";
import { isDaemonPod } from "./daemon-pods.ts";
import { EXCUSES, hasNowhereToGo } from "./excuses.ts";
import { deadlineWatch } from "./halfway.ts";
import { fewestAvailable, hasReplicas, isCopyDue } from "./limits.ts";
import type { Rule } from "./rule.ts";

/** A healthy watch's delay, and the moment that a plan takes. */
const WATCH_DELAY_MS = 250;
/** For a watch to be set up again once Kubernetes answers. */
const RECONNECT_MS = 5 * SECOND;

/** A process acts on what it knew before any trouble with Kubernetes, or any freeze, that has only just ended. */
function unseenFromMs({ clock, faults, setup }: World, replica: Replica) {
  const lagMs = WATCH_DELAY_MS + 2 * (setup.latencyMs ?? 20);
  const blindSpells = [...faults.troubles.filter(({ silencing }) => !silencing), ...replica.freezes];
  let fromMs = clock.now();
  for (const spell of blindSpells.sort((a, b) => b.untilMs - a.untilMs)) {
    if (spell.untilMs + RECONNECT_MS >= fromMs) fromMs = Math.min(fromMs, spell.fromMs);
  }
  return fromMs - lagMs;
}

/** No eviction takes an app with no PDB below its own limit, and no deadline overrides a PDB before half time. */
export const availability: Rule = ({ world, facts, breach, count }) => {
  const { api, clock, policy } = world;
  const { historyOf, refresh } = historiesOf(world);
  const capacity = new Capacity(world, facts);
  const overriddenAtMs = deadlineWatch(world, facts);

  function judgeEviction(pod: PodView, node: NodeView, replica: Replica) {
    const history = historyOf(pod.labels.app);
    const { app } = history;
    if (isReleasedByOperator(world, node.instanceId ?? "")) return;
    if (!pod.ready || !hasReplicas(app) || app.deleted || app.budgets?.length) return;
    const left = history.available().filter(({ uid }) => uid !== pod.uid).length;
    const limit = fewestAvailable(app, pod, policy);
    count("evictions judged");
    if (left > limit) return count("evictions within the limit");
    if (left === limit) return count(isCopyDue(app, pod, policy) ? "evictions after a copy" : "evictions at the limit");
    const eviction = {
      ...{ world, facts, capacity, history, pod, node, replica, nowMs: clock.now() },
      ...{ overriddenAtMs: overriddenAtMs(pod, node), unseenFromMs: unseenFromMs(world, replica) },
    };
    let fewest = limit;
    for (const [name, excuse] of Object.entries(EXCUSES)) {
      fewest = excuse(fewest, eviction);
      if (left >= fewest) return count(`evictions excused: ${name}`);
    }
    const owed = fewest === limit ? `${limit}` : `${limit}, or ${fewest} with every excuse`;
    breach("apps-keep-limits", `evicting ${pod.name} left ${left} of ${app.replicas} available; it keeps ${owed}`);
  }

  function judgeDeletion(pod: PodView, node: NodeView, replica: Replica) {
    count("deletions judged");
    if (clock.now() >= overriddenAtMs(pod, node) || isReleasedByOperator(world, node.instanceId ?? "")) return;
    const isSpot = facts.powerEndsAtMs.has(node.instanceId ?? "");
    if (isSpot && hasNowhereToGo({ capacity, facts, nowMs: clock.now(), unseenFromMs: unseenFromMs(world, replica) }))
      return count("deletions excused: Spot with no node staying or coming");
    breach("budgets-hold", `${pod.name} was deleted in the first half of the time to the deadline of ${node.name}`);
  }

  world.on("call", ({ action, input, replica }) => {
    const pod = /^(evict|delete|patch) pods$/.test(action) ? api.pods.get(input.uid) : undefined;
    const node = pod && api.nodeNamed(pod.nodeName);
    if (pod === undefined || node === undefined || pod.stopping) return;
    historyOf(pod.labels.app).noteDisturbance(pod, action === "patch pods" ? undefined : replica);
    capacity.refresh();
    if (action === "evict pods") judgeEviction(pod, node, replica);
    // A DaemonSet's pod has a rule of its own, which lets it be deleted after the release.
    if (action === "delete pods" && !isDaemonPod(pod)) judgeDeletion(pod, node, replica);
  });
  return refresh;
};
