import type { NodeView } from "../../core/cluster.ts";
import { type Deadline, deadlineOf, losesPowerNow } from "../../core/drain/deadline.ts";
import { isOver, mostUrgent } from "../../core/drain/interruptions.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { DepartureView } from "../../core/drain/view.ts";
import { isRetained, isStaying } from "../../core/fleet.ts";
import type { Interruption } from "../../core/notices.ts";
import { isDrainRequested } from "../../core/rollout/state.ts";
import { earliest } from "../../core/time.ts";
import type { World } from "../world.ts";

export type Reasons = Pick<DepartureView, "cause" | "hookOpenedAtMs" | "interruption" | "replaceable"> & {
  startedAtMs: number;
  deadline: Deadline | undefined;
};

/** Spot and Health notices cannot be swept, so the Node's record carries them over a restart. */
function recordedInterruption(node: NodeView | undefined, world: World): Interruption | undefined {
  const recorded = node && recordOf(node)?.interruption;
  const isOurs =
    world.ownership.tagIsExplicit || world.inventory.isOurs(world.inventory.instance(node?.instanceId)?.groupName);
  return recorded && isOurs ? { kind: recorded.kind, atMs: recorded.at } : undefined;
}

/** Why an instance is leaving, and by when. Undefined if it is not. */
export function reasonsOf(instanceId: string, told: Interruption | undefined, world: World): Reasons | undefined {
  const nowMs = world.clock.now();
  const node = world.nodes.of(instanceId);
  const record = node && recordOf(node);
  const instance = world.inventory.instance(instanceId);
  const known = world.inventory.group(instance?.groupName);
  const hooks = world.hooks.open(instanceId, "terminate");
  const interruption = mostUrgent(
    [told, recordedInterruption(node, world)].filter((candidate) => candidate && !isOver(candidate, node, nowMs)),
  );

  // Once our hook has been answered, or with no Node to drain, a notice has nothing left to ask of us.
  // A retained instance still has its pods, which a power cut would take.
  const isAtRisk = isRetained(instance) && losesPowerNow(interruption);
  const isAnswered = record?.cause === "hook" && instance?.state !== "InService" && !isAtRisk;
  const isMoot = isAnswered || (world.nodes.known && node === undefined);
  const isRequested =
    !!instance && isStaying(instance) && isDrainRequested(node, known?.group) && !losesPowerNow(interruption);
  const withoutHook = isRequested ? "request" : interruption?.kind;
  const cause = hooks.length > 0 ? "hook" : isMoot ? undefined : withoutHook;
  if (cause === undefined) return undefined;

  const openedAtMs = hooks.length > 0 ? world.hooks.openedAtMs(hooks, record?.hookOpenedAt) : undefined;
  const startedAtMs = openedAtMs ?? record?.fencedAt ?? nowMs;
  // A replacement that is only scheduled has no drain to limit yet, and a retained instance has had its limit.
  const isLimited = (openedAtMs ?? record?.fencedAt) !== undefined && !isAtRisk;
  const drainDeadlineMs = isLimited ? world.policy.drainDeadlineMs : undefined;
  const capMs = earliest(hooks.map(({ hook }) => hook.capMs));
  const hook = openedAtMs === undefined ? undefined : { openedAtMs, capMs, retains: !!known?.group.retainsOnAbandon };
  const hasDrainHook = known?.ourHooks.some(({ transition }) => transition === "terminate");
  // A guess is never recorded: every later process would take it for the truth.
  const isUndated = hooks.some(({ dating }) => dating !== "done");
  return {
    cause,
    startedAtMs,
    interruption,
    hookOpenedAtMs: isUndated ? record?.hookOpenedAt : openedAtMs,
    deadline: deadlineOf({ startedAtMs, hook, interruption, drainDeadlineMs }),
    replaceable: instance?.state !== "InService" ? "no" : hasDrainHook ? "with-hook" : "without-hook",
  };
}
