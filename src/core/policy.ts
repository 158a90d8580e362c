import type { Ownership } from "./ownership.ts";
import { HOUR_MS, MINUTE_MS, SECOND_MS } from "./time.ts";

/** Everything a user can set about how the controller decides. */
export interface Policy {
  settleMs: number;
  releaseDelayMs: number;
  drainDeadlineMs: number | undefined;
  roomTimeoutMs: number;
  joinTimeoutMs: number;
  holdTimeoutMs: number;
  detachTimeoutMs: number;
  /** Undefined means a tenth of the nodes, and at least ten. */
  maxDraining: Limit | undefined;
  maxDrainingPerZone: Limit | undefined;
  ownerless: "evict" | "hold";
  surge: "off" | "annotated" | "all";
  onRebalance: "ignore" | "replace";
  onBadImage: "cancel" | "alert";
  sharedQueue: boolean;
}

export type Limit = { count: number } | { percent: number };

export const DEFAULT_POLICY: Policy = {
  settleMs: 2 * SECOND_MS,
  releaseDelayMs: 0,
  drainDeadlineMs: undefined,
  roomTimeoutMs: 10 * MINUTE_MS,
  joinTimeoutMs: 10 * MINUTE_MS,
  holdTimeoutMs: HOUR_MS,
  detachTimeoutMs: 2 * MINUTE_MS,
  maxDraining: undefined,
  maxDrainingPerZone: undefined,
  ownerless: "evict",
  surge: "annotated",
  onRebalance: "ignore",
  onBadImage: "cancel",
  sharedQueue: false,
};

/** Who this replica is. Outside a cluster it has no pod. */
export interface Identity {
  replicaId: string;
  pod: { namespace: string; name: string } | undefined;
}

export interface Settings {
  policy: Policy;
  ownership: Ownership;
  identity: Identity;
}
