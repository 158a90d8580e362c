/** Control-plane nodes leave one at a time in the whole cluster, and only while the other members can keep a quorum. */

import type { NodeView } from "../../model/cluster.ts";
import { earliest, latest, MINUTE_MS } from "../../model/time.ts";
import { timingMs } from "../../model/timings.ts";
import { type ControlPlane, gapIn, isControlPlane } from "../control-plane.ts";
import { mustStartAtMs } from "../deadline.ts";
import { unlessLifted } from "../exceptions.ts";
import type { Hold } from "../hold.ts";
import { lookupHold } from "../hold.ts";
import { isFenced } from "../marks.ts";
import { type Stage, waitIn } from "../plan.ts";
import { protect, unlessPowerCut } from "../protection.ts";
import { type Phase, recordOf } from "../record.ts";
import type { PlanContext } from "../view.ts";
import { stopOf } from "./stop.ts";

/** etcd has to catch up after its Node is Ready, and under k3s and Talos no pod shows when it has. */
const CATCHES_UP_WITHIN_MS = MINUTE_MS;
/** As kubeadm, kOps and RKE2 name them. A scheduler that is down costs no quorum. */
const QUORUM_POD = /^(etcd|kube-apiserver)-/;

function faultOf(node: NodeView, { ask, nowMs }: PlanContext): string | undefined {
  if (!node.ready) return "is not Ready";
  const pods = ask("pods", { on: "node", nodeName: node.name });
  if (typeof pods === "string") return "has static pods that lastcall has yet to read";
  const down = pods.find(({ mirror, name, ready }) => mirror && !ready && QUORUM_POD.test(name));
  if (down !== undefined) return `has a pod ${down.name} that is not Ready`;
  return nowMs < node.readyChangedAtMs + CATCHES_UP_WITHIN_MS ? "has been Ready for less than a minute" : undefined;
}

/** A member that is itself the gap goes ahead of the others, which would otherwise wait for it for ever. */
function reasonToWait(controlPlane: ControlPlane, context: PlanContext): string | undefined {
  const gapBesides = (instanceId: string): string | undefined =>
    gapIn(controlPlane, instanceId, (node) => faultOf(node, context));
  const { instanceId } = context.view;
  const gap = gapBesides(instanceId);
  if (gap !== undefined) return gap;
  const next = controlPlane.line.find((id) => gapBesides(id) === undefined);
  if (next === instanceId) return undefined;
  const ahead = controlPlane.members.find((member) => next !== undefined && member.instanceId === next);
  return ahead ? `${ahead.node.name} goes first` : "this one has yet to get its turn";
}

function quorumHold(context: PlanContext): Hold | undefined {
  const { view, policy, nowMs } = context;
  const { controlPlane, isIncomplete } = view.outlook;
  if (controlPlane === undefined || isIncomplete) return lookupHold("the control plane", undefined, "deadline");
  const reason = reasonToWait(controlPlane, context);
  if (reason === undefined) return undefined;
  const nodes = controlPlane.members.map(({ node }) => node);
  const joinedAtMs = nodes.filter(({ ready }) => ready).map(({ readyChangedAtMs }) => readyChangedAtMs);
  // The last in line waits for several replacements, which is routine for as long as they keep coming.
  const movedAtMs = latest([view.startedAtMs, ...joinedAtMs, ...nodes.map((node) => recordOf(node)?.fencedAt ?? 0)]);
  return protect(
    {
      blocker: { kind: "control-plane", text: `control-plane nodes leave one at a time, and ${reason}` },
      app: undefined,
      namespace: undefined,
      remedy: "mend or replace that member, or if it is gone for good, delete its Node and lower its ASG",
      routineUntilMs: movedAtMs + timingMs("routine", policy),
      recheckAtMs: earliest(joinedAtMs.map((atMs) => atMs + CATCHES_UP_WITHIN_MS).filter((atMs) => atMs > nowMs)),
    },
    context,
  );
}

function awaitQuorum(phase: Phase, context: PlanContext): Stage | undefined {
  const { view, note } = context;
  const found = isControlPlane(view.node) ? unlessPowerCut(quorumHold(context), context) : undefined;
  if (found === undefined) return undefined;
  // A cluster with no workers is off for its apps, and not for a control plane that is still wanted.
  const isWanted = view.outlook.controlPlane?.groups.some(({ desired }) => desired > 0);
  const outlook = isWanted ? { ...view.outlook, turningOffSinceMs: undefined } : view.outlook;
  const { hold, lifted } = unlessLifted(found, { ...context, view: { ...view, outlook } });
  if (lifted) note(lifted);
  return hold && waitIn(phase, hold);
}

/** Until its turn a member stays open and in its load balancers, or the last pods and clients would have none to go to. */
export function awaitTurnToFence(context: PlanContext): Stage | undefined {
  const { view, nowMs } = context;
  const startAtMs = mustStartAtMs(view.workload, view.deadline);
  if (!isControlPlane(view.node) || isFenced(view.node) || nowMs >= startAtMs) return undefined;
  const stop = stopOf(view, nowMs);
  const stage = stop ? waitIn("scheduled", stop) : awaitQuorum("scheduled", context);
  return stage && { ...stage, recheckAtMs: startAtMs };
}

/** Another member may have failed while this one drained. A drain that a command asked for ends in a hook, which asks again. */
export function awaitControlPlane(context: PlanContext): Stage | undefined {
  return context.view.cause === "request" ? undefined : awaitQuorum("detach", context);
}
