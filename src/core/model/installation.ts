import { z } from "zod";
import { DEFAULT_POLICY, type Policy } from "./policy.ts";
import type { StoredFormat } from "./stored.ts";
import { optionalIfKnown, storedFormat } from "./stored.ts";
import { SECOND_MS } from "./time.ts";

export const INSTALLATION_ANNOTATION = "lastcall/installation";

const stored = z.object({
  v: z.literal(1),
  clusterName: z.string(),
  groupTag: z.object({ key: z.string(), value: z.string().optional() }).optional(),
  hookNames: z.array(z.string()),
  queueArn: z.string(),
  /** `all` and `surgeAuto` are read but never written, and both mean `auto`. */
  surge: z.enum(["off", "annotated", "auto", "all"]).catch("annotated"),
  surgeAuto: z.literal(true).optional(),
  ownerless: z.enum(["evict", "hold"]).catch("evict"),
  /** What else the drain's planner goes by. Without it, the defaults stand. */
  timeouts: optionalIfKnown(
    z.object({ roomSeconds: z.number(), joinSeconds: z.number(), holdSeconds: z.number().optional() }),
  ),
  /** What sets the pace of the drains, for an estimate. */
  pace: optionalIfKnown(
    z.object({
      trialSeconds: z.number(),
      settleSeconds: z.number(),
      releaseDelaySeconds: z.number(),
      maxDraining: z.union([z.object({ count: z.number() }), z.object({ percent: z.number() })]).optional(),
    }),
  ),
  replacement: optionalIfKnown(
    z.object({ maxNodeAgeSeconds: z.number().optional(), windows: z.array(z.string()), freezes: z.array(z.string()) }),
  ),
});

/** The controller's settings, left on its Lease so that commands need no flags, even while it is down. */
export type Installation = Omit<z.output<typeof stored>, "surge" | "surgeAuto"> & Pick<Policy, "surge">;
const format = storedFormat(stored);

export const installationFormat: StoredFormat<Installation> = {
  read(text: string | undefined): Installation | undefined {
    const value = format.read(text);
    if (value === undefined) return undefined;
    const { surge, surgeAuto, ...rest } = value;
    return { ...rest, surge: surgeAuto || surge === "all" ? "auto" : surge };
  },
  faultOf: format.faultOf,
  write: format.write,
};

/** All of the policy that bears on whether a node could drain, and how soon. */
export function storedPolicy(policy: Policy): Pick<Installation, "surge" | "ownerless" | "timeouts" | "pace"> {
  const { surge, ownerless, roomTimeoutMs, joinTimeoutMs, holdTimeoutMs } = policy;
  const [roomSeconds, joinSeconds] = [roomTimeoutMs / SECOND_MS, joinTimeoutMs / SECOND_MS];
  const holdSeconds = holdTimeoutMs && holdTimeoutMs / SECOND_MS;
  const pace = {
    trialSeconds: policy.onBadImage === "alert" ? 0 : policy.trialPeriodMs / SECOND_MS,
    settleSeconds: policy.settleMs / SECOND_MS,
    releaseDelaySeconds: policy.releaseDelayMs / SECOND_MS,
    maxDraining: policy.maxDraining,
  };
  return { surge, ownerless, timeouts: { roomSeconds, joinSeconds, holdSeconds }, pace };
}

/** The policy under which a command asks the drain's planner. */
export function installedPolicy(installation: Installation | undefined): Policy {
  const { surge, ownerless } = installation ?? DEFAULT_POLICY;
  const { timeouts, pace } = installation ?? {};
  return {
    ...{ ...DEFAULT_POLICY, surge, ownerless },
    ...(timeouts && {
      roomTimeoutMs: timeouts.roomSeconds * SECOND_MS,
      joinTimeoutMs: timeouts.joinSeconds * SECOND_MS,
      holdTimeoutMs: timeouts.holdSeconds && timeouts.holdSeconds * SECOND_MS,
    }),
    ...(pace && {
      trialPeriodMs: pace.trialSeconds * SECOND_MS,
      settleMs: pace.settleSeconds * SECOND_MS,
      releaseDelayMs: pace.releaseDelaySeconds * SECOND_MS,
      maxDraining: pace.maxDraining,
    }),
  };
}
