import type { Controls, Pause } from "../controls/controls.ts";
import { endOf, lastPauseOf, releasedAtMs } from "../controls/controls.ts";
import type { NodeView } from "../model/cluster.ts";
import type { Group, Instance } from "../model/fleet.ts";
import { isInService, isReplacedInPlace, isRetained, isStaying } from "../model/fleet.ts";
import type { Interruption } from "../model/notices.ts";
import { losesPowerNow } from "../model/notices.ts";
import type { Policy } from "../model/policy.ts";
import type { ReplacementCause, StartedReplacement } from "../replacement/record.ts";
import { isDrainRequested, isRotatedInPlace } from "../rollout/state.ts";
import { isBestEffortGroup } from "./annotations.ts";
import type { Deadline } from "./deadline.ts";
import { deadlineOf, deadlineOfRelease } from "./deadline.ts";
import { isOver, mostUrgent } from "./interruptions.ts";
import type { DepartureRecord } from "./record.ts";
import { recordOf } from "./record.ts";
/** Why an instance is leaving, and by when. */
export interface DrainTrigger {
  cause: DepartureRecord["cause"];
  startedAtMs: number;
  /** Set while a terminate hook of ours holds the instance. */
  hookOpenedAtMs: number | undefined;
  interruption: Interruption | undefined;
  deadline: Deadline | undefined;
  /** How an instance that is in service can be replaced: with a hook to cover its drain, without, or not at all. */
  replaceable: "with-hook" | "without-hook" | "no";
  /** What takes its place comes only once it is empty, as with a new root volume or `rotate --no-surge`. */
  isReplacedAfterDrain: boolean;
  /** Its ASG is tagged `lastcall/drain: best-effort`. */
  isBestEffort: boolean;
  /** The last pause that covers it, which may have ended. */
  pause: Pause | undefined;
  /** Set where the replacement policy opened its hook. */
  replacedFor: ReplacementCause | undefined;
}

export interface TriggerFacts {
  instanceId: string;
  controls: Controls;
  started: readonly StartedReplacement[];
  node: NodeView | undefined;
  /** False until the Nodes have been listed. */
  knowsNodes: boolean;
  instance: Instance | undefined;
  group: Group | undefined;
  groupHasDrainHook: boolean;
  isInOurGroup: boolean;
  /** Whether notices for the instance are ours to act on. */
  isOurs: boolean;
  /** Our terminate hooks that hold it, taken together. `isDated` is false while `openedAtMs` is a guess. `abandons` is their default result. */
  openHook: { openedAtMs: number; capMs: number; isDated: boolean; abandons: boolean } | undefined;
  /** As the outlook has it. */
  destroyedSinceMs?: number | undefined;
  /** A notice that the Node's record does not hold yet. */
  unrecorded: Interruption | undefined;
}

function liveInterruption({ node, isOurs, unrecorded }: TriggerFacts, nowMs: number): Interruption | undefined {
  // Spot and Health notices cannot be swept, so the Node's record carries them over a restart.
  const stored = node && isOurs ? recordOf(node)?.interruption : undefined;
  const recorded = stored && { kind: stored.kind, atMs: stored.at };
  return mostUrgent([unrecorded, recorded].filter((each) => each && !isOver(each, node, nowMs)));
}

function isReplacedAfterDrain(cause: DrainTrigger["cause"], { instance, node, group }: TriggerFacts): boolean {
  if (cause === "hook") return instance !== undefined && isReplacedInPlace(instance);
  return cause === "request" ? isRotatedInPlace(node, group) : isInService(instance);
}

/** Undefined if the instance is not leaving. */
export function triggerOf(facts: TriggerFacts, policy: Policy, nowMs: number): DrainTrigger | undefined {
  const { node, instance, group, openHook } = facts;
  const record = node && recordOf(node);
  const interruption = liveInterruption(facts, nowMs);

  // A retained instance still has its pods, which a power cut would take.
  const isAtRisk = isRetained(instance) && losesPowerNow(interruption);
  // Once our hook has been answered, or with no Node to drain, a notice has nothing left to ask of us.
  const isAnswered = record?.cause === "hook" && !isInService(instance) && !isAtRisk;
  const isMoot = isAnswered || (facts.knowsNodes && node === undefined);
  const isRequested =
    !!instance && isStaying(instance) && isDrainRequested(node, group) && !losesPowerNow(interruption);
  const withoutHook = isRequested ? "request" : interruption?.kind;
  const cause = openHook ? "hook" : isMoot ? undefined : withoutHook;
  if (cause === undefined) return undefined;

  const begunAtMs = openHook?.openedAtMs ?? record?.fencedAt;
  const startedAtMs = begunAtMs ?? nowMs;
  // A replacement that is only scheduled has no drain to limit yet, and a retained instance has had its limit.
  const drainDeadlineMs = begunAtMs !== undefined && !isAtRisk ? policy.drainDeadlineMs : undefined;
  const mayRetain = !!group?.retainsOnAbandon;
  const hook = openHook && { ...openHook, mayRetain, retains: mayRetain && openHook.abandons };
  const pause = losesPowerNow(interruption) ? undefined : lastPauseOf(facts.controls, facts.instanceId);
  const deadline = deadlineOf({ startedAtMs, hook, interruption, drainDeadlineMs, resumesAtMs: pause && endOf(pause) });
  const releaseAtMs = releasedAtMs(facts.controls, facts.instanceId, startedAtMs);
  const isPaused = pause !== undefined && nowMs < endOf(pause);
  const endAtMs = releaseAtMs ?? (openHook && !isPaused ? facts.destroyedSinceMs : undefined);
  return {
    cause,
    startedAtMs,
    interruption,
    // A guess is never recorded: every later process would take it for the truth.
    hookOpenedAtMs: openHook?.isDated === false ? record?.hookOpenedAt : openHook?.openedAtMs,
    deadline: endAtMs === undefined ? deadline : deadlineOfRelease(endAtMs, deadline, releaseAtMs !== undefined),
    pause: releaseAtMs === undefined ? pause : undefined,
    isReplacedAfterDrain: isReplacedAfterDrain(cause, facts),
    isBestEffort: isBestEffortGroup(group),
    replacedFor: facts.started.find(({ instanceId }) => instanceId === facts.instanceId)?.cause,
    replaceable:
      !isInService(instance) || !facts.isInOurGroup ? "no" : facts.groupHasDrainHook ? "with-hook" : "without-hook",
  };
}
