import { z } from "zod";
import type { Decoded, Interruption, Notice } from "../core/model/notices.ts";
import { LAST_TIME_MS, MINUTE_MS } from "../core/model/time.ts";

const TEST_MARKER = "autoscaling:TEST_NOTIFICATION";
const SPOT_WARNING_MS = 2 * MINUTE_MS;
const POWERED_OFF = ["stopping", "stopped", "shutting-down", "terminated"];
const MOST_AFFECTED_ENTITIES = 10_000;

const instanceId = z.string().regex(/^i-[0-9a-z]{1,32}$/, "not an instance id");
const name = z
  .string()
  .min(1)
  .max(255)
  .regex(/^\P{Cc}*$/u, "not a name");
const timeMs = z.string().max(64).transform(Date.parse).pipe(z.number("not a time").min(0).max(LAST_TIME_MS));
const optionalTimeMs = timeMs.optional().catch(undefined);

const hookFields = z.object({
  AutoScalingGroupName: name,
  LifecycleHookName: name,
  EC2InstanceId: instanceId,
  LifecycleTransition: z.enum(["autoscaling:EC2_INSTANCE_TERMINATING", "autoscaling:EC2_INSTANCE_LAUNCHING"]),
});
const eventFields = z.object({
  source: z.string(),
  "detail-type": z.string(),
  time: optionalTimeMs,
  detail: z.record(z.string(), z.unknown()),
});
const ec2Fields = z.object({ "instance-id": instanceId, state: z.string().optional() });
const healthFields = z.object({
  startTime: timeMs,
  // Counted first, so that a huge list of junk is one complaint and not one for each entry.
  affectedEntities: z.array(z.unknown()).max(MOST_AFFECTED_ENTITIES),
});
const affectedInstance = z.object({ entityValue: instanceId });

type Event = z.output<typeof eventFields>;

function noticed(...notices: Notice[]): Decoded {
  return notices.length > 0 ? { kind: "notices", notices } : { kind: "irrelevant" };
}

function decodeHook(fields: Record<string, unknown>, sentAtMs: number | undefined): Decoded {
  if (fields.Event === TEST_MARKER || fields.LifecycleTransition === TEST_MARKER) {
    return { kind: "test", groupName: name.safeParse(fields.AutoScalingGroupName).data };
  }
  // A group's own notifications, such as autoscaling:EC2_INSTANCE_LAUNCH, may share a topic with its hooks.
  if (typeof fields.Event === "string" && fields.LifecycleTransition === undefined) return noticed();
  const hook = hookFields.parse(fields);
  const transition = hook.LifecycleTransition === "autoscaling:EC2_INSTANCE_LAUNCHING" ? "launch" : "terminate";
  // The same hook opens again when the instance leaves the pool, perhaps moments later. This time must not date that one.
  const isIntoPool = transition === "launch" && fields.Destination === "WarmPool";
  return noticed({
    kind: "hook",
    transition,
    groupName: hook.AutoScalingGroupName,
    hookName: hook.LifecycleHookName,
    instanceId: hook.EC2InstanceId,
    sentAtMs: isIntoPool ? undefined : sentAtMs,
  });
}

function decodeEc2({ detail, time, "detail-type": type }: Event, nowMs: number): Decoded {
  const interrupts = (kind: Interruption["kind"], afterMs = 0): Decoded => {
    const interruption = { kind, atMs: Math.min(time ?? nowMs, nowMs) + afterMs };
    return noticed({ kind: "interruption", instanceId: ec2Fields.parse(detail)["instance-id"], interruption });
  };
  if (type === "EC2 Spot Instance Interruption Warning") return interrupts("spot", SPOT_WARNING_MS);
  if (type === "EC2 Instance Rebalance Recommendation") return interrupts("rebalance");
  if (type !== "EC2 Instance State-change Notification") return noticed();
  return POWERED_OFF.includes(ec2Fields.parse(detail).state ?? "") ? interrupts("stopped") : noticed();
}

function decodeHealth({ detail }: Event): Decoded {
  const isPlanned = detail.service === "EC2" && detail.eventTypeCategory === "scheduledChange";
  if (!isPlanned || detail.statusCode === "closed") return noticed();
  const { startTime, affectedEntities } = healthFields.parse(detail);
  const ids = affectedEntities.flatMap((entity) => affectedInstance.safeParse(entity).data?.entityValue ?? []);
  const interruption = { kind: "maintenance", atMs: startTime } as const;
  return noticed(...ids.map((id): Notice => ({ kind: "interruption", instanceId: id, interruption })));
}

function decodeEvent(event: Event, nowMs: number): Decoded {
  const { source, detail, "detail-type": type } = event;
  if (source === "aws.ec2") return decodeEc2(event, nowMs);
  if (source === "aws.health") return decodeHealth(event);
  if (source !== "aws.autoscaling") return noticed();
  if (type.endsWith(" Lifecycle Action")) return decodeHook(detail, event.time);
  if (!type.startsWith("EC2 Auto Scaling Instance Refresh ")) return noticed();
  return noticed({ kind: "refresh", groupName: name.parse(detail.AutoScalingGroupName) });
}

function objectIn(text: string): Record<string, unknown> {
  const value: unknown = JSON.parse(text);
  if (typeof value !== "object" || value === null || Array.isArray(value))
    throw new RangeError("it is not a JSON object");
  return value as Record<string, unknown>;
}

function reasonFor(error: unknown): string {
  if (error instanceof RangeError) return error.message;
  // The parser's own message quotes the body, which may hold a token.
  if (!(error instanceof z.ZodError)) return "it is not JSON";
  const [issue] = error.issues;
  return `its field ${issue?.path.join(".").slice(0, 80)} is missing or wrong`;
}

/** Reads one SQS message body: direct, through SNS, through EventBridge, or both. Never throws. */
export function decodeMessage(body: string, nowMs: number): Decoded {
  try {
    const outer = objectIn(body);
    const fields = outer.Type === "Notification" && typeof outer.Message === "string" ? objectIn(outer.Message) : outer;
    if ("detail-type" in fields) return decodeEvent(eventFields.parse(fields), nowMs);
    if ("LifecycleTransition" in fields || "Event" in fields)
      return decodeHook(fields, optionalTimeMs.parse(fields.Time));
    return { kind: "unreadable", reason: "it is neither a lifecycle message nor an EventBridge event" };
  } catch (error) {
    return { kind: "unreadable", reason: reasonFor(error) };
  }
}
