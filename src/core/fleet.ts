/** What lastcall keeps of Auto Scaling and EC2. The SDK's own objects never leave `aws/`. */

export type Tags = Readonly<Record<string, string>>;
export type Transition = "launch" | "terminate";
export type HookResult = "CONTINUE" | "ABANDON";

export interface Hook {
  name: string;
  transition: Transition;
  timeoutMs: number;
  /** No heartbeat extends an action past this. */
  capMs: number;
  defaultResult: HookResult;
  targetArn: string | undefined;
  roleArn: string | undefined;
}

/** One open lifecycle action. It is addressed by instance id, which works with or without a message. */
export interface HookAction {
  groupName: string;
  hookName: string;
  instanceId: string;
}

/** The version is a number, `$Latest` or `$Default`. */
export interface TemplateRef {
  id: string | undefined;
  name: string | undefined;
  version: string;
}

/** What a group launches. */
export interface LaunchSpec {
  configurationName: string | undefined;
  template: TemplateRef | undefined;
  mixed: boolean;
  overrides: readonly { instanceType: string | undefined; template: TemplateRef | undefined }[];
}

export interface Instance {
  id: string;
  groupName: string;
  zone: string;
  /** Auto Scaling's own word, such as `Terminating:Wait`. */
  state: string;
  healthy: boolean;
  protectedFromScaleIn: boolean;
  type: string | undefined;
  /** How much of the desired capacity it makes up: one, unless the group weights its instance types. */
  weight: number;
  configurationName: string | undefined;
  template: TemplateRef | undefined;
}

export interface Group {
  name: string;
  tags: Tags;
  min: number;
  max: number;
  desired: number;
  zones: readonly string[];
  launch: LaunchSpec;
  retainsOnAbandon: boolean;
  hasWarmPool: boolean;
  suspended: readonly string[];
  /** Target group ARNs and Classic balancer names. */
  balancerIds: readonly string[];
}

export interface GroupListing {
  group: Group;
  instances: Instance[];
}

export interface Refresh {
  id: string;
  status: string;
  statusReason: string | undefined;
  startedAtMs: number | undefined;
  percentComplete: number | undefined;
  replacesRootVolumes: boolean;
  skipsMatching: boolean;
  replacesProtected: boolean;
  replacesStandby: boolean;
  waitsOnProtected: boolean;
  waitsOnStandby: boolean;
  desired: LaunchSpec | undefined;
}

export interface RefreshRequest {
  /** Of the group's launch template. With none, the refresh goes to whatever the group names. */
  version: number | undefined;
  maxHealthyPercent: number;
  canary: { percent: number; waitMs: number } | undefined;
  skipsMatching: boolean;
  rollsBackOnFailure: boolean;
  protected: "refresh" | "ignore" | undefined;
  standby: "terminate" | "ignore" | undefined;
}

export interface Activity {
  instanceId: string | undefined;
  /** Undefined for work that is neither, such as a move to standby. */
  transition: Transition | undefined;
  startedAtMs: number;
  status: "running" | "succeeded" | "failed" | "cancelled";
  message: string | undefined;
}

/** An instance as EC2 sees it. */
export interface Machine {
  state: string;
  tags: Tags;
  addresses: readonly string[];
}

export interface TemplateVersions {
  latest: number;
  default: number;
}

export interface Target {
  instanceId: string;
  port: number | undefined;
  state: "healthy" | "starting" | "unhealthy" | "draining";
}

/** A target group of instances, or a Classic balancer. */
export interface Balancer {
  /** The target group's ARN, or the Classic balancer's name. */
  id: string;
  name: string;
  targets: readonly Target[];
}

/** Which kinds of hook can hold an instance in each state. On the way into a warm pool it may be either. */
const WAITS: Readonly<Record<string, readonly Transition[]>> = {
  "Pending:Wait": ["launch"],
  "Terminating:Wait": ["terminate"],
  "ReplacingRootVolume:Wait": ["terminate"],
  "Warmed:Terminating:Wait": ["terminate"],
  "Warmed:Pending:Wait": ["launch", "terminate"],
};

export function transitionsAwaited(instance: Instance): readonly Transition[] {
  return WAITS[instance.state] ?? [];
}

/** In service or on its way there: what a group counts towards its desired capacity. */
export function isStaying({ state }: Instance): boolean {
  return state === "InService" || state.startsWith("Pending");
}

/** It will come back as itself, so the group launches nothing in its place. */
export function isReplacedInPlace({ state }: Instance): boolean {
  return state.startsWith("ReplacingRootVolume") || state === "RootVolumeReplaced";
}

export function isInWarmPool({ state }: Instance): boolean {
  return state.startsWith("Warmed:");
}

const ADVANCING = ["Pending", "InProgress"] as const;
const ACTIVE = [...ADVANCING, "Baking", "Cancelling", "RollbackInProgress"] as const;

export function isRefreshActive(
  refresh: Refresh | undefined,
): refresh is Refresh & { status: (typeof ACTIVE)[number] } {
  return ACTIVE.some((status) => status === refresh?.status);
}

export function isRefreshAdvancing(
  refresh: Refresh | undefined,
): refresh is Refresh & { status: (typeof ADVANCING)[number] } {
  return ADVANCING.some((status) => status === refresh?.status);
}

/** Kept running, with its pods, after its terminate hook was abandoned. */
export function isRetained(instance: Instance | undefined): boolean {
  return instance?.state === "Terminating:Retained";
}
