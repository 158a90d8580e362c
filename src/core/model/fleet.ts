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

/** With no target, an existing hook keeps the one that it has. */
export type HookSpec = Pick<Hook, "name" | "transition" | "timeoutMs" | "defaultResult"> &
  Partial<Pick<Hook, "targetArn" | "roleArn">>;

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
  overrides: readonly Override[];
}

/** One entry of a mixed instances policy. With no instance type, it chooses by attributes. */
export interface Override {
  instanceType: string | undefined;
  template: TemplateRef | undefined;
  imageId: string | undefined;
}

export interface TemplateImage {
  /** The Systems Manager parameter that names the AMI, if one does. */
  parameter: string | undefined;
  imageId: string | undefined;
}

export interface LaunchImages {
  /** By `versionKeyOf`. */
  ofTemplates: Readonly<Record<string, TemplateImage>>;
  /** By instance id. Read only where a parameter can change the AMI under one template version. */
  ofInstances: Launches;
}

/** What a group would launch today: `$Latest` and `$Default` are numbers, and the AMIs may have been read. */
export interface LaunchTarget extends LaunchSpec {
  images?: LaunchImages;
}

/** What one of Auto Scaling's lifecycle states means. */
export interface Lifecycle {
  /** Auto Scaling's own word, such as `Terminating:Wait`. For people, and to notice a change. */
  name: string;
  stage:
    | "pending"
    | "in-service"
    | "standby"
    | "terminating"
    | "retained"
    | "terminated"
    | "replacing-root-volume"
    | "warm-pool"
    | "other";
  /** Where the instance is in relation to the lifecycle hooks of this stage. */
  hook: "none" | "ahead" | "open" | "behind";
  /** The kinds of hook that can be holding it. */
  awaits: readonly Transition[];
  /** It leaves this state only through a new scaling activity. */
  isAtRest: boolean;
}

export interface Instance {
  id: string;
  groupName: string;
  zone: string;
  lifecycle: Lifecycle;
  healthy: boolean;
  protectedFromScaleIn: boolean;
  type: string | undefined;
  /** How much of the desired capacity it makes up: one, unless the group weights its instance types. */
  weight: number;
  configurationName: string | undefined;
  template: TemplateRef | undefined;
  /** Auto Scaling reports it only for an AMI that came from an override, or with a new root volume. */
  imageId: string | undefined;
}

export interface HealthyRange {
  min: number;
  max: number | undefined;
}

export interface Group {
  name: string;
  /** Tells it from an earlier ASG of the same name. */
  createdAtMs: number;
  isBeingDeleted: boolean;
  /** A forced deletion ends every open lifecycle action. */
  allowsForcedDeletion: boolean;
  /** The default for refreshes and for AWS's own replacements, as percentages of the desired capacity. */
  maintenancePolicy: HealthyRange | undefined;
  tags: Tags;
  min: number;
  max: number;
  desired: number;
  zones: readonly string[];
  launch: LaunchSpec;
  retainsOnAbandon: boolean;
  hasWarmPool: boolean;
  /** For a refresh that names none. */
  warmupMs: number;
  suspended: readonly string[];
  /** Target group ARNs and Classic balancer names. */
  balancerIds: readonly string[];
}

export interface GroupListing {
  group: Group;
  instances: Instance[];
}

/** Where AWS pauses a refresh on the way, as percentages of the whole group. */
export interface Checkpoints {
  percents: readonly number[];
  waitMs: number;
}

export interface Refresh {
  id: string;
  status: string;
  statusReason: string | undefined;
  startedAtMs: number | undefined;
  percentComplete: number | undefined;
  healthyRange: HealthyRange | undefined;
  replacesRootVolumes: boolean;
  skipsMatching: boolean;
  checkpoints: Checkpoints | undefined;
  warmupMs: number | undefined;
  bakeMs: number;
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
  /** The first is after the canary. */
  checkpoints: Checkpoints | undefined;
  skipsMatching: boolean;
  rollsBackOnFailure: boolean;
  instanceWarmupMs?: number | undefined;
  /** CloudWatch alarms, by name. AWS fails the refresh when one goes off. */
  alarms?: readonly string[] | undefined;
  protected: "refresh" | "ignore" | undefined;
  standby: "terminate" | "ignore" | undefined;
}

export interface Activity {
  instanceId: string | undefined;
  /** Undefined for work that is neither, such as a move to standby. */
  transition: Transition | undefined;
  zone?: string | undefined;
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

/** By instance id. EC2 gives the time in whole seconds. */
export type Launches = Readonly<Record<string, { imageId: string; atMs: number }>>;

export interface TemplateVersions {
  latest: number;
  default: number;
}

export interface Target {
  instanceId: string;
  port: number | undefined;
  /**
   * `shifted-away` is healthy, but gets no traffic until a zonal shift ends. `unused` gets none and never turns healthy:
   * no load balancer uses the target group, or the zone is off.
   */
  state: "healthy" | "shifted-away" | "starting" | "unhealthy" | "draining" | "unused";
}

/** A target group of instances, or a Classic balancer. */
export interface BalancerRef {
  /** The target group's ARN, or the Classic balancer's name. */
  id: string;
  name: string;
}

export interface Balancer extends BalancerRef {
  targets: readonly Target[];
}

/** With no maximum, AWS terminates and launches together even at a minimum of 100. */
export function launchesFirst(range: HealthyRange | undefined): range is { min: 100; max: number } {
  return range?.min === 100 && range.max !== undefined;
}

export function transitionsAwaited({ lifecycle }: Instance): readonly Transition[] {
  return lifecycle.awaits;
}

export function isInService(instance: Instance | undefined): boolean {
  return instance?.lifecycle.stage === "in-service";
}

export function isInStandby({ lifecycle }: Instance): boolean {
  return lifecycle.stage === "standby";
}

/** In service or on its way there: what a group counts towards its desired capacity. */
export function isStaying({ lifecycle }: Instance): boolean {
  return lifecycle.stage === "in-service" || lifecycle.stage === "pending";
}

export function isTerminating({ lifecycle }: Instance): boolean {
  return lifecycle.stage === "terminating";
}

/** `Terminating`: its connections are draining, and its terminate hooks have yet to open. */
export function isBeforeTerminateHook(instance: Instance): boolean {
  return isTerminating(instance) && instance.lifecycle.hook === "ahead";
}

/** `Terminating:Wait`. */
export function isInTerminateHook(instance: Instance): boolean {
  return isTerminating(instance) && instance.lifecycle.hook === "open";
}

/** It will come back as itself, so the group launches nothing in its place. */
export function isReplacedInPlace({ lifecycle }: Instance): boolean {
  return lifecycle.stage === "replacing-root-volume";
}

export function isInWarmPool({ lifecycle }: Instance): boolean {
  return lifecycle.stage === "warm-pool";
}

/** In a warm pool that leaves its instances on. */
export function isKeptRunning({ lifecycle }: Instance): boolean {
  return lifecycle.name === "Warmed:Running";
}

export function isTerminated({ lifecycle }: Instance): boolean {
  return lifecycle.stage === "terminated";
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
  return instance?.lifecycle.stage === "retained";
}
