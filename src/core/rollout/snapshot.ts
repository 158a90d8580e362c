import type { Displaced } from "../drain/displacement.ts";
import type { Pace } from "../growth/goal.ts";
import type { Member } from "../model/capacity.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import type { Balancer, Group, Hook, LaunchSpec, Refresh, RefreshRequest } from "../model/fleet.ts";
import type { Sizes } from "../model/operator-ports.ts";
import type { NodePatch } from "../model/ports.ts";
import type { Ask } from "../model/queries.ts";
import type { Brake } from "../verdict/brake.ts";
import type { Build } from "../verdict/build.ts";
import type { LastChange, RolloutRecord } from "../verdict/rollout-record.ts";
import type { Suspension } from "../verdict/suspension.ts";
import type { RolloutState } from "./state.ts";

export interface GroupSnapshot {
  group: Group;
  members: readonly Member[];
  state: RolloutState | undefined;
  refresh: Refresh | undefined;
  /** Why the newest launch failed, if it did. */
  launchFailure: string | undefined;
  /** A running controller has its brake applied to the group. */
  isBraked?: boolean;
  /** These four are the controller's records. It resumes the refresh itself after a `suspension`. */
  rollout?: RolloutRecord | undefined;
  lastChange?: LastChange | undefined;
  brake?: Brake | undefined;
  suspension?: Suspension | undefined;
}

/** One look at the groups of a rollout. A rollout's next step follows from this alone, so any process can take it. */
export interface RolloutSnapshot {
  nowMs: number;
  groups: readonly GroupSnapshot[];
  hasController: boolean;
  /** All of the cluster's. */
  nodes: readonly NodeView[];
  displaced: readonly Displaced[];
  displacedPods: readonly PodView[];
  /** Those that hold, or are attached to, any of the groups. */
  balancers: readonly Balancer[];
  /** On the nodes that the rollout asked to see. */
  pods: ReadonlyMap<string, readonly PodView[]>;
}

/** What a group was like when the command began. */
export interface GroupSurvey extends GroupSnapshot {
  hooks: readonly Hook[];
  ourHooks: readonly Hook[];
  isTagged: boolean;
}

export type Operation =
  | { kind: "record"; groupName: string; state: RolloutState | undefined }
  | { kind: "resize"; groupName: string; sizes: Sizes }
  | { kind: "suspend" | "resume"; groupName: string; process: string }
  | { kind: "unprotect"; groupName: string; instanceIds: readonly string[] }
  | { kind: "terminate"; instanceId: string; capacity: "replace" | "shrink" }
  | { kind: "patch-nodes"; patches: readonly { node: NodeView; patch: NodePatch }[] }
  | { kind: "uncordon"; nodes: readonly NodeView[] }
  | { kind: "start-refresh"; groupName: string; request: RefreshRequest }
  | { kind: "cancel-refresh"; groupName: string; atOnce: boolean }
  | { kind: "roll-back-refresh"; groupName: string }
  /** Each of `pins` first gets a version of its launch template that names its AMI. */
  | { kind: "launch-from"; groupName: string; spec: LaunchSpec; pins: readonly Build[] };

export interface Wait {
  text: string;
  /** The rollout halts if it waits on one `subject` for this long. The text may change meanwhile. */
  limit?: { subject: string; ms: number };
  /** A node is held because a pod has nowhere to go. That halts a rollout as the pod would if it were Pending. */
  lacksRoom?: { subject: string; text: string } | undefined;
}

/** Asks for groups to be grown at a pace, and repaired, until each has its number of Ready nodes. */
export interface GrowStep {
  kind: "grow";
  stage: string;
  targets: ReadonlyMap<string, number>;
  pace: Pace;
  onArrival: readonly Operation[];
}

export type Step =
  | GrowStep
  | { kind: "act"; stage: string; operations: readonly Operation[] }
  | { kind: "wait"; stage: string; wait: Wait }
  | { kind: "confirm"; stage: string; question: string; operations: readonly Operation[] }
  | { kind: "halt"; reason: string }
  | { kind: "done" };

/** One of the rollouts, as the engine drives it. Every method is pure. */
export interface Rollout {
  /** It is called again, and its result dropped, for as long as `ask` has answered `pending`. */
  step(snapshot: RolloutSnapshot, ask: Ask): Step;
  /** Instances yet to leave. */
  remaining(snapshot: RolloutSnapshot): number;
  /** What makes a halted rollout safe to walk away from. */
  onHalt(snapshot: RolloutSnapshot): Operation[];
  /** What a halt has left behind, and how to go on, where that is not simply to run the command again. */
  afterHalt?(snapshot: RolloutSnapshot): string[];
  /** The nodes whose pods the next step needs. */
  nodesToInspect(snapshot: Pick<RolloutSnapshot, "groups">): readonly NodeView[];
}

export interface Timeouts {
  joinTimeoutMs: number;
  roomTimeoutMs: number;
}

export function act(stage: string, ...operations: Operation[]): Step {
  return { kind: "act", stage, operations };
}

export function wait(stage: string, text: string, limitMs?: number, subject = text): Step {
  return { kind: "wait", stage, wait: { text, ...(limitMs !== undefined && { limit: { subject, ms: limitMs } }) } };
}

/** Groups that go side by side: any halt stops all, any action comes before growth, and growth before any wait. */
export function together(steps: readonly Step[]): Step {
  const acts = steps.filter((step) => step.kind === "act");
  const waits = steps.filter((step) => step.kind === "wait");
  const first = (kind: Step["kind"]): Step | undefined => steps.find((step) => step.kind === kind);
  const merged = acts[0] && act(acts[0].stage, ...acts.flatMap(({ operations }) => operations));
  const grows = steps.filter((step) => step.kind === "grow");
  const growth = grows[0] && {
    ...grows[0],
    targets: new Map(grows.flatMap(({ targets }) => [...targets])),
    onArrival: grows.flatMap(({ onArrival }) => onArrival),
  };
  return (
    first("halt") ??
    merged ??
    growth ??
    waits.find((step) => step.wait.limit !== undefined) ??
    waits.find((step) => step.wait.lacksRoom !== undefined) ??
    waits[0] ?? { kind: "done" }
  );
}

export function nodesOf(members: readonly Member[]): NodeView[] {
  return members.flatMap(({ node }) => node ?? []);
}
