import type { Blocker } from "./blockers.ts";
import type { Owner } from "./cluster.ts";

export type Level = "debug" | "info" | "warn" | "error";

/** Everything that lastcall says. Each is a log line and a count; with `onNode`, also an Event on the Node, and with `onApp`, on the app. */
export const EVENTS = {
  Started: { level: "info" },
  Stopping: { level: "info" },
  Leading: { level: "info" },
  StandingBy: { level: "info" },
  HandingOver: { level: "info" },
  CallFailed: { level: "warn" },
  InternalError: { level: "error" },
  ClockSkew: { level: "warn" },
  PermissionMissing: { level: "warn" },
  NoGroups: { level: "warn" },
  UnprotectedGroup: { level: "error" },
  Enrolled: { level: "info" },
  QueueDeleted: { level: "error" },
  HookShortened: { level: "warn" },
  Identity: { level: "info" },
  NthSetting: { level: "info" },
  NthSettingIgnored: { level: "warn" },
  DoubtfulSetting: { level: "warn" },
  NotDraining: { level: "warn" },
  WebhookFailed: { level: "warn" },
  DryRun: { level: "info" },
  TestNotification: { level: "info" },
  UnreadableMessage: { level: "warn" },
  IgnoredMessage: { level: "debug" },
  UnclaimedHook: { level: "warn" },
  HookAdopted: { level: "info" },
  Heartbeat: { level: "debug" },
  NoticeReceived: { level: "info", onNode: true },
  NoticeIgnored: { level: "info", onNode: true },
  Replacing: { level: "info", onNode: true },
  Fenced: { level: "info", onNode: true },
  CordonFailed: { level: "warn", onNode: true },
  Draining: { level: "info" },
  Waiting: { level: "info" },
  Blocked: { level: "warn", onNode: true },
  Evicted: { level: "info" },
  DaemonPodEvicted: { level: "info", onNode: true },
  LocalDataLost: { level: "warn", onNode: true },
  OwnerlessPodEvicted: { level: "warn", onNode: true },
  InvalidAnnotation: { level: "warn", onNode: true },
  Surged: { level: "info", onNode: true },
  SurgeRefused: { level: "warn", onNode: true },
  Deregistered: { level: "info", onNode: true },
  BalancersUnknown: { level: "warn" },
  HoldLifted: { level: "warn", onNode: true },
  WaitCapped: { level: "warn", onNode: true },
  OutdatedTaint: { level: "info" },
  GraceTooLong: { level: "warn", onNode: true },
  ForcedDeletion: { level: "warn", onNode: true },
  ReleaseException: { level: "warn", onNode: true },
  Released: { level: "info", onNode: true },
  HookEndedEarly: { level: "warn", onNode: true },
  Retained: { level: "warn", onNode: true },
  Drained: { level: "info", onNode: true },
  MarksLifted: { level: "info", onNode: true },
  Joined: { level: "info", onNode: true },
  JoinIncomplete: { level: "warn", onNode: true },
  JoinFailed: { level: "error", onNode: true },
  BadImage: { level: "error" },
  RefreshStarted: { level: "info" },
  RefreshCancelled: { level: "warn" },
  RefreshSuspended: { level: "warn" },
  RebuildStalled: { level: "warn" },
  RefreshPaused: { level: "info" },
  RefreshResumed: { level: "info" },
  RolloutVerdict: { level: "info" },
  RolloutEnded: { level: "info" },
  PodsMoving: { level: "info", onApp: true },
  HoldingNode: { level: "warn", onApp: true },
  BelowLimit: { level: "warn", onApp: true },
  BrakeApplied: { level: "error" },
  BrakeLifted: { level: "info" },
  Reopened: { level: "warn", onNode: true },
  MovedBack: { level: "info", onNode: true },
  PassedOver: { level: "warn", onNode: true },
  RepairStopped: { level: "warn" },
  InvalidTag: { level: "warn" },

  Paused: { level: "warn", onNode: true },
  Resumed: { level: "info", onNode: true },
} as const satisfies Record<string, { level: Level; onNode?: true; onApp?: true }>;

export type EventName = keyof typeof EVENTS;

/** The reasons for which a node may be released with a workload pod still on it. */
export const EXCEPTIONS = [
  "deadline",
  "dead-kubelet",
  "returned-pod",
  "containers-exited",
  "own-replica",
  "skipped",
  "operator",
] as const;
export type Exception = (typeof EXCEPTIONS)[number];

/** The reasons for which lastcall lets an app fall below its limit, or lets data or work be lost. */
export const HOLD_EXCEPTIONS = [
  "deadline",
  "dead-node",
  "operator",
  "best-effort",
  "cluster-off",
  "cannot-help",
] as const;
export type HoldException = (typeof HOLD_EXCEPTIONS)[number];

export type AppObject = Owner & { namespace: string };

export interface Report {
  event: EventName;
  text: string;
  instanceId?: string | undefined;
  group?: string | undefined;
  node?: { name: string; uid: string } | undefined;
  pod?: string | undefined;
  blocker?: Blocker["kind"];
  app?: string | undefined;
  exception?: Exception | HoldException;
  cause?: string;
  elapsedMs?: number;
  /** What an Event for the app's team is about. */
  object?: AppObject;
  /** Its summary, for the webhook. */
  rollout?: object;
}

/** Must return at once and never throw. */
export type Reporter = (report: Report) => void;
